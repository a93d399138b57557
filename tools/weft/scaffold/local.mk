tools_weft_weft_SOURCES += tools/weft/scaffold/new_module.c tools/weft/scaffold/templates.h
nodist_tools_weft_weft_SOURCES = tools/weft/scaffold/templates.c
CLEANFILES += tools/weft/scaffold/templates.c

scaffold_templates = \
	tools/weft/scaffold/templates/proto_lab.c \
	tools/weft/scaffold/templates/hw_lab.c \
	tools/weft/scaffold/templates/filter_lab.c \
	tools/weft/scaffold/templates/module.mk
EXTRA_DIST += $(scaffold_templates)

tools/weft/scaffold/templates.c: $(scaffold_templates)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && set -- $^ && for name in protocol hardware filter makefile; do \
		echo "const char $${name}_template[] ="; \
		sed 's/[\\"?]/\\&/g; s/.*/"&\\n"/' "$$1"; \
		echo ';'; shift; \
	done >$@
