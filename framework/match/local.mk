framework_libweft_la_SOURCES += \
	framework/match/match.c \
	framework/match/match.h \
	framework/match/message.c \
	framework/match/order.c \
	framework/match/plain.h \
	framework/match/receive.c
