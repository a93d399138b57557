module_LTLIBRARIES += modules/hw_shm.la
modules_hw_shm_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_hw_shm_la_LIBADD = $(LIBPORTKIT) $(LIBWEFT)
modules_hw_shm_la_SOURCES = \
	modules/hw_shm/admit.c \
	modules/hw_shm/copy.c \
	modules/hw_shm/greeting.c \
	modules/hw_shm/huge.c \
	modules/hw_shm/inbox.c \
	modules/hw_shm/layout.h \
	modules/hw_shm/liveness.c \
	modules/hw_shm/mapping.c \
	modules/hw_shm/module.c \
	modules/hw_shm/peer.c \
	modules/hw_shm/poll.c \
	modules/hw_shm/port.c \
	modules/hw_shm/ring.c \
	modules/hw_shm/ring.h \
	modules/hw_shm/shm.h \
	modules/hw_shm/socket.c \
	modules/hw_shm/system.c \
	modules/hw_shm/table.c \
	modules/hw_shm/transfer.c \
	modules/hw_shm/visit.c \
	modules/hw_shm/yama.c
