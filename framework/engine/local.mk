framework_libweft_la_SOURCES += \
	framework/engine/cycles.h \
	framework/engine/dispatch.c \
	framework/engine/drain.c \
	framework/engine/ending.c \
	framework/engine/enter.c \
	framework/engine/ep.h \
	framework/engine/mailbox.c \
	framework/engine/mailbox.h \
	framework/engine/pace.c \
	framework/engine/pace.h \
	framework/engine/peers.c \
	framework/engine/pending.c \
	framework/engine/pending.h \
	framework/engine/progress.c \
	framework/engine/progress.h \
	framework/engine/stand_in.c \
	framework/engine/sweep.c \
	framework/engine/thread.c \
	framework/engine/thread.h \
	framework/engine/wait.c
