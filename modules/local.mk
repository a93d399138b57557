# Every module is built as modules/NAME.la, so that they all share one directory.

pkginclude_HEADERS += \
	modules/include/weft/continuation.h \
	modules/include/weft/pull.h \
	modules/include/weft/stream.h

include modules/proto_eager/local.mk
include modules/proto_longcts/local.mk
include modules/proto_longread/local.mk
include modules/proto_runt/local.mk
include modules/proto_split/local.mk
include modules/proto_emul/local.mk
include modules/proto_direct/local.mk
include modules/proto_blocks/local.mk
include modules/filter_check/local.mk
include modules/filter_shape/local.mk
include modules/hw_shm/local.mk
include modules/hw_tcp/local.mk
include modules/hw_efa/local.mk
include modules/hw_verbs/local.mk
include modules/hw_sim/local.mk
