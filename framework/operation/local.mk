framework_libweft_la_SOURCES += \
	framework/operation/atomic_size.c \
	framework/operation/batch.c \
	framework/operation/batch.h \
	framework/operation/buffer.c \
	framework/operation/credit.c \
	framework/operation/deliver.c \
	framework/operation/flush.c \
	framework/operation/mapped.c \
	framework/operation/op.c \
	framework/operation/op.h \
	framework/operation/ordered.c \
	framework/operation/plain.c \
	framework/operation/plain.h \
	framework/operation/report.c \
	framework/operation/send.c \
	framework/operation/start.c \
	framework/operation/store.c \
	framework/operation/terms.c \
	framework/operation/ticket.c \
	framework/operation/transfer.c \
	framework/operation/transfer.h \
	framework/operation/transmit.c
