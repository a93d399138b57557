framework_libweft_la_SOURCES += \
	framework/env/context.c \
	framework/env/context.h \
	framework/env/log.c \
	framework/env/log.h \
	framework/env/settings.h \
	framework/env/status.c
