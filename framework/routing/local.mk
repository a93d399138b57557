framework_libweft_la_SOURCES += \
	framework/routing/explain.c \
	framework/routing/plan.c \
	framework/routing/plan.h \
	framework/routing/roster.c \
	framework/routing/select.c \
	framework/routing/select.h \
	framework/routing/swap.c \
	framework/routing/table.c \
	framework/routing/table.h
