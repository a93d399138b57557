TESTS += tests/compat/abi.sh tests/compat/releases.sh
EXTRA_DIST += tests/compat/abi.sh tests/compat/releases.sh tests/compat/0.1.0
