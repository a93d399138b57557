framework_libweft_la_SOURCES += \
	framework/base/bytes.h \
	framework/base/siphash.c \
	framework/base/sized.h
