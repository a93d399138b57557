# shellcheck shell=sh
# The environment of every test. Expects top_srcdir and top_builddir, as absolute paths.

for name in $(env | sed -n 's/^\(WEFT_[A-Za-z0-9_]*\)=.*/\1/p'); do
    [ "$name" = WEFT_CONDA_PREFIX ] || unset "$name"
done

export top_srcdir top_builddir
export WEFT="${top_builddir:?}/tools/weft/weft"
export WEFT_SET=hw_tcp.interface=lo
# The software EFA device would otherwise obey the limit on locked memory of whoever runs the tests.
export WEFT_EFASIM_KEYS=memlock_kib=1000000000
# Criterion's time-outs are reliable only with one job.
export CRITERION_JOBS=1
# Without these, a leak at exit or undefined behaviour is printed and the test still passes.
export ASAN_OPTIONS="abort_on_error=1${ASAN_OPTIONS:+:$ASAN_OPTIONS}"
# Criterion parses the system's certificates for each test, which checking strstr() makes slow.
ASAN_OPTIONS=intercept_strstr=0:$ASAN_OPTIONS
export UBSAN_OPTIONS="halt_on_error=1:print_stacktrace=1${UBSAN_OPTIONS:+:$UBSAN_OPTIONS}"
