bin_PROGRAMS += tools/weft/weft

tools_weft_weft_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)/tools/weft
tools_weft_weft_LDADD = $(LIBWEFT) $(EFASIM_LAUNCH)
tools_weft_weft_SOURCES = \
	tools/weft/check.c \
	tools/weft/cli.c tools/weft/cli.h \
	tools/weft/clock.h \
	tools/weft/commands.h \
	tools/weft/explain.c \
	tools/weft/info.c \
	tools/weft/main.c \
	tools/weft/reference.c tools/weft/reference.h \
	tools/weft/table.c tools/weft/table.h \
	tools/weft/trace.c \
	tools/weft/trace_file.c tools/weft/trace_file.h

# Running a job, and seeing it
tools_weft_weft_CPPFLAGS += $(JANSSON_CFLAGS)
tools_weft_weft_LDADD += $(JANSSON_LIBS) -ldl
tools_weft_weft_SOURCES += \
	tools/weft/run/child.c tools/weft/run/child.h \
	tools/weft/run/run.c \
	tools/weft/run/variables.c tools/weft/run/variables.h \
	tools/weft/stat/counters.c \
	tools/weft/stat/endpoint.c \
	tools/weft/stat/pending.c \
	tools/weft/stat/prometheus.c \
	tools/weft/stat/sample.c \
	tools/weft/stat/stat.c tools/weft/stat/stat.h \
	tools/weft/stat/summary.c

# `weft run` looks for the provider in "libfabric" beside the library. Give the build tree one too.
all-local: framework/.libs/libfabric
framework/.libs/libfabric: | $(LIBWEFT)
	$(AM_V_at)test -L $@ || $(LN_S) ../../provider/.libs $@

# Measuring
tools_weft_weft_LDADD += -lm
tools_weft_weft_SOURCES += \
	tools/weft/perf/compare.c tools/weft/perf/compare.h \
	tools/weft/perf/control.c tools/weft/perf/control.h \
	tools/weft/perf/job.h \
	tools/weft/perf/ladder.c tools/weft/perf/ladder.h \
	tools/weft/perf/lane.c tools/weft/perf/lane.h \
	tools/weft/perf/loops.c tools/weft/perf/loops.h \
	tools/weft/perf/options.c tools/weft/perf/options.h \
	tools/weft/perf/pattern.c tools/weft/perf/pattern.h \
	tools/weft/perf/peer.c tools/weft/perf/peer.h \
	tools/weft/perf/perf.c \
	tools/weft/perf/plot.c tools/weft/perf/plot.h \
	tools/weft/perf/progress.c tools/weft/perf/progress.h \
	tools/weft/perf/report.c tools/weft/perf/report.h \
	tools/weft/perf/routes.c tools/weft/perf/routes.h \
	tools/weft/perf/session.c tools/weft/perf/session.h \
	tools/weft/perf/recipe.c tools/weft/perf/recipe.h \
	tools/weft/perf/tune.c

# Writing modules
include tools/weft/scaffold/local.mk
include tools/weft/conform/local.mk
