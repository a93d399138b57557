framework_libweft_la_SOURCES += \
	framework/api/assembly.h \
	framework/api/batch.c \
	framework/api/check.c \
	framework/api/check.h \
	framework/api/context.c \
	framework/api/device.c \
	framework/api/ep.c \
	framework/api/peer.c \
	framework/api/post.c \
	framework/api/probe.c \
	framework/api/progress.c \
	framework/api/search.c \
	framework/api/sized.c \
	framework/api/sized.h
