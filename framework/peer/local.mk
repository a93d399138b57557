framework_libweft_la_SOURCES += \
	framework/peer/epoch.c \
	framework/peer/filter.c \
	framework/peer/filter.h \
	framework/peer/filter_envelope.c \
	framework/peer/filter_hold.c \
	framework/peer/handshake.c \
	framework/peer/keep.c \
	framework/peer/link.c \
	framework/peer/loss.c \
	framework/peer/numbering.h \
	framework/peer/outbox.c \
	framework/peer/parting.c \
	framework/peer/peer.c \
	framework/peer/peer.h \
	framework/peer/port.c \
	framework/peer/rail.c \
	framework/peer/rail_keys.c \
	framework/peer/rail_load.c \
	framework/peer/rail_pair.c \
	framework/peer/rail_watch.c \
	framework/peer/rails.h \
	framework/peer/seek.c \
	framework/peer/station.h \
	framework/peer/stripe.c \
	framework/peer/take.c \
	framework/peer/trace.c \
	framework/peer/yard.c
