framework_libweft_la_SOURCES += \
	framework/observe/output.c framework/observe/output.h \
	framework/observe/json.c \
	framework/observe/stats.c framework/observe/stats.h \
	framework/observe/trace.c framework/observe/trace.h
