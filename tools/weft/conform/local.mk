tools_weft_weft_SOURCES += \
	tools/weft/conform/busy.c \
	tools/weft/conform/conform.c tools/weft/conform/conform.h \
	tools/weft/conform/filters.c \
	tools/weft/conform/isolate.c \
	tools/weft/conform/job.c \
	tools/weft/conform/locate.c \
	tools/weft/conform/peers.c \
	tools/weft/conform/processes.c \
	tools/weft/conform/rails.c \
	tools/weft/conform/rig.c \
	tools/weft/conform/subject.c \
	tools/weft/conform/traffic.c \
	tools/weft/conform/trouble.c
