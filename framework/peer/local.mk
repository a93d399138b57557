framework_libweft_la_SOURCES += \
	framework/peer/annex.c \
	framework/peer/handshake.c \
	framework/peer/link.c \
	framework/peer/loss.c \
	framework/peer/outbox.c \
	framework/peer/peer.c \
	framework/peer/peer.h \
	framework/peer/station.h
