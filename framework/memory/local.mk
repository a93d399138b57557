framework_libweft_la_SOURCES += \
	framework/memory/borrow.c \
	framework/memory/buffer.c \
	framework/memory/cache.c \
	framework/memory/keys.c \
	framework/memory/mappings.c \
	framework/memory/mappings.h \
	framework/memory/monitor.c \
	framework/memory/monitor.h \
	framework/memory/on_rails.c \
	framework/memory/region.c \
	framework/memory/region.h \
	framework/memory/registry.c \
	framework/memory/registry.h \
	framework/memory/spans.c \
	framework/memory/spans.h
