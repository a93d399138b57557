framework_libweft_la_CPPFLAGS += -DSYSCONFDIR='"$(sysconfdir)"'
framework_libweft_la_LIBADD += -ldl
framework_libweft_la_SOURCES += \
	framework/config/announce.c framework/config/announce.h \
	framework/config/arena.c framework/config/arena.h \
	framework/config/catalog.c framework/config/catalog.h \
	framework/config/config.c framework/config/config.h \
	framework/config/declared.c \
	framework/config/descriptor.c \
	framework/config/device.c framework/config/device.h \
	framework/config/entries.c framework/config/entries.h \
	framework/config/files.c framework/config/files.h \
	framework/config/filters.c \
	framework/config/filters.h \
	framework/config/lists.c \
	framework/config/module.c framework/config/module.h \
	framework/config/options.c \
	framework/config/private.h \
	framework/config/routes.c \
	framework/config/settings.c \
	framework/config/sources.c framework/config/sources.h \
	framework/config/syntax.c framework/config/syntax.h \
	framework/config/validate.c \
	framework/config/value.c framework/config/value.h \
	framework/config/watch.c framework/config/watch.h \
	framework/config/words.c framework/config/words.h

nodist_framework_libweft_la_SOURCES = framework/config/compiled_in.c
CLEANFILES += framework/config/compiled_in.c framework/config/weft.ini
EXTRA_DIST += etc/weft.ini

framework/config/compiled_in.c: etc/weft.ini
	$(AM_V_GEN)$(MKDIR_P) $(@D) && { \
		echo 'const char compiled_in_ini[] = ""'; \
		sed 's/[\\"?]/\\&/g; s/.*/"&\\n"/' $<; \
		echo ';'; } >$@

# The installed file is commented out, or it would override an application's own defaults.
framework/config/weft.ini: etc/weft.ini
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed 's/^[^;]/;&/' $< >$@

installed_ini = $(DESTDIR)$(sysconfdir)/weft.ini

.PHONY: install-ini uninstall-ini
install-data-local: install-ini
uninstall-local: uninstall-ini

install-ini: framework/config/weft.ini
	$(MKDIR_P) '$(DESTDIR)$(sysconfdir)'
	test -e '$(installed_ini)' || $(INSTALL_DATA) $< '$(installed_ini)'

uninstall-ini: framework/config/weft.ini
	if cmp -s $< '$(installed_ini)'; then rm '$(installed_ini)'; fi
