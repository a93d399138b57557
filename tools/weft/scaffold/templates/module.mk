# `make` builds the module against the installed Weft, and `make check` tests it.

MODULE = proto_lab
PACKAGES = weft-kit weft

CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
WEFT ?= $$($(PKG_CONFIG) --variable=exec_prefix weft)/bin/weft

# -z defs makes a missing symbol an error now, and not when the module loads.
$(MODULE).so: $(wildcard *.c *.h)
	@$(PKG_CONFIG) --print-errors --exists $(PACKAGES)
	$(CC) -std=gnu11 -D_GNU_SOURCE -Wall -fPIC -fvisibility=hidden $(CPPFLAGS) $(CFLAGS) \
		$$($(PKG_CONFIG) --cflags $(PACKAGES)) -shared -Wl,-z,defs -Wl,-z,now $(LDFLAGS) \
		-o $@ $(filter %.c,$^) $$($(PKG_CONFIG) --libs $(PACKAGES))

check: $(MODULE).so
	$(WEFT) conform ./$(MODULE).so

install: $(MODULE).so
	install -D -t "$(DESTDIR)$$($(PKG_CONFIG) --variable=moduledir weft)" $<

clean:
	rm -f $(MODULE).so

.PHONY: check install clean
