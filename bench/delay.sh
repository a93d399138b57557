#!/bin/sh
# Races runt against longread and longcts on shared memory that is shaped like EFA, and draws
# runt-longread.svg and runt-longcts.svg.  Usage: bench/delay.sh DIRECTORY [OPTION of weft perf]...
set -eu
[ $# -gt 0 ] || { echo "usage: $0 DIRECTORY [OPTION of weft perf]..." >&2 && exit 2; }
directory=$1
shift
weft=$(realpath -- "$(command -v -- "${WEFT:-weft}")")
mkdir -p -- "$directory"
cd -- "$directory" # so that the plots name the files briefly

for route in runt longread longcts; do
    cat >"$route.ini" <<END
[weft]
hardware = hw_shm
filters = filter_shape

[filter_shape]
delay = 15us
rate = 12G

[wait]
mode = spin

[route.$route.hw_shm]
enabled = yes
min_size = 0
max_size = unlimited
priority = 100
END
done
for rival in longread longcts; do
    "$weft" perf --compare "$rival.ini" runt.ini --test latency \
        --size 8K,32K,64K,128K,256K,512K,1M,2M,4M --plot "runt-$rival.svg" "$@"
done
