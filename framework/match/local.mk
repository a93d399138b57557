framework_libweft_la_SOURCES += \
	framework/match/flow.c \
	framework/match/match.c \
	framework/match/match.h \
	framework/match/message.c \
	framework/match/order.c \
	framework/match/plain.c \
	framework/match/plain.h \
	framework/match/posted.c \
	framework/match/receive.c \
	framework/match/upkeep.c \
	framework/match/views.h \
	framework/match/waiting.c
