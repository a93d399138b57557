bin_PROGRAMS += tools/weft/weft

tools_weft_weft_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)/tools/weft
tools_weft_weft_LDADD = $(LIBWEFT) $(EFASIM_LAUNCH)
tools_weft_weft_SOURCES = \
	tools/weft/check.c \
	tools/weft/cli.c tools/weft/cli.h \
	tools/weft/commands.h \
	tools/weft/main.c

# Measuring

# Writing modules
