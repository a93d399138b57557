pkginclude_HEADERS += modules/include/weft/sim.h

module_LTLIBRARIES += modules/hw_sim.la
modules_hw_sim_la_LDFLAGS = $(MODULE_LDFLAGS)
modules_hw_sim_la_LIBADD = $(LIBKIT) $(LIBWEFT)
modules_hw_sim_la_SOURCES = \
	modules/hw_sim/controls.c \
	modules/hw_sim/hw_sim.c \
	modules/hw_sim/memory.c \
	modules/hw_sim/poll.c \
	modules/hw_sim/port.c \
	modules/hw_sim/trip.c \
	modules/hw_sim/world.c \
	modules/hw_sim/world.h
