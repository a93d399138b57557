TESTS += tests/compat/abi.sh tests/compat/releases.sh tests/compat/old-builds.sh
EXTRA_DIST += tests/compat/abi.sh tests/compat/abi.py tests/compat/releases.sh tests/compat/0.1.0 \
	tests/compat/0.2.0 tests/compat/old-builds.sh tests/compat/built.sh tests/compat/conversation.c

# The builds of earlier releases outlast `make clean`, since their sources never change.
distclean-local:
	rm -rf tests/compat/built
