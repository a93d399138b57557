pkginclude_HEADERS += modules/include/weft/sim.h
