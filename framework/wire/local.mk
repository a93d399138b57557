framework_libweft_la_SOURCES += \
	framework/wire/address.c \
	framework/wire/address.h \
	framework/wire/core_types.c \
	framework/wire/describe.c \
	framework/wire/describe.h \
	framework/wire/wire.c \
	framework/wire/wire.h
