# The software EFA device: a launcher for the weft command, and the library that it preloads.

efasimdir = $(moduledir)/efasim
EFASIM_LAUNCH = tools/efasim/libefasim-launch.la
EFASIM_FABRIC_FILES = \
	tools/efasim/fabric.c tools/efasim/fabric.h \
	tools/efasim/settings.c tools/efasim/settings.h

noinst_LTLIBRARIES += tools/efasim/libefasim-launch.la
tools_efasim_libefasim_launch_la_SOURCES = $(EFASIM_FABRIC_FILES) \
	tools/efasim/host.c tools/efasim/host.h \
	tools/efasim/launch.c tools/efasim/launch.h
tools_efasim_libefasim_launch_la_CPPFLAGS = $(AM_CPPFLAGS)

if HAVE_EFA
tools_efasim_libefasim_launch_la_CPPFLAGS += \
	-DEFASIM_BUILT='"$(abs_top_builddir)"' -DEFASIM_INSTALLED='"$(efasimdir)"'

efasim_LTLIBRARIES = tools/efasim/libweft-efasim.la
tools_efasim_libweft_efasim_la_SOURCES = $(EFASIM_FABRIC_FILES) \
	tools/efasim/abi.h tools/efasim/control.h tools/efasim/sim.h \
	tools/efasim/channel.c tools/efasim/cq.c tools/efasim/device.c tools/efasim/domain.c \
	tools/efasim/engine.c tools/efasim/log.c tools/efasim/mappings.c tools/efasim/memory.c \
	tools/efasim/poll.c tools/efasim/post.c tools/efasim/process.c tools/efasim/qp.c \
	tools/efasim/refused.c tools/efasim/wire.c
tools_efasim_libweft_efasim_la_CPPFLAGS = $(AM_CPPFLAGS) $(EFA_CFLAGS)
tools_efasim_libweft_efasim_la_LDFLAGS = $(MODULE_LDFLAGS)
tools_efasim_libweft_efasim_la_LIBADD = -ldl

# It is loaded into every program, shells included, so it cannot need a sanitizer's runtime.
tools/efasim/libweft_efasim_la-%.lo: override CFLAGS += -fno-sanitize=all
tools/efasim/libweft-efasim.%: override LDFLAGS += -Wc,-fno-sanitize=all
endif
