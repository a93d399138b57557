dist_doc_DATA = \
	docs/architecture.md \
	docs/batches.md \
	docs/compatibility.md \
	docs/configuration.md \
	docs/contributing.md \
	docs/deploy.md \
	docs/efa.md \
	docs/efasim.md \
	docs/errors.md \
	docs/experiment.md \
	docs/filters.md \
	docs/flow-control.md \
	docs/kit.md \
	docs/limits.md \
	docs/memory.md \
	docs/mpi.md \
	docs/observing.md \
	docs/options.md \
	docs/performance.md \
	docs/performance.svg \
	docs/progress.md \
	docs/provider.md \
	docs/python.md \
	docs/rails.md \
	docs/runt-longcts.svg \
	docs/runt-longread.svg \
	docs/security.md \
	docs/sessions.md \
	docs/shm.md \
	docs/simulator.md \
	docs/tcp.md \
	docs/verbs.md \
	docs/wire.md \
	docs/write-a-module.md

dist_man_MANS += man/weft.1 man/weft.ini.5 man/weft.7 man/weft-module.7

deploymentdir = $(pkgdatadir)
dist_deployment_DATA = etc/container.ini etc/efa.ini etc/one-host.ini etc/tcp-cluster.ini \
	etc/verbs.ini

# Run this after changing an option or a route, in a build that has every module.
.PHONY: update-options
update-options: all
	tools/weft/weft info --options >options.md.new
	mv options.md.new $(top_srcdir)/docs/options.md
