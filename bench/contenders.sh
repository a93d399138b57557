# shellcheck shell=bash disable=SC2154
# How to run each contender, for a script that sets library, provider, milliseconds and mpi_program,
# and also build and cores for the contenders that are not MPIs.
#
#     measure CONTENDER CELL...    prints "CELL NANOSECONDS" for each cell: the time of one message

limit=(timeout -k 5 120)
conda=${WEFT_CONDA_PREFIX:-/nonexistent}
export WEFT_SET="hw_tcp.interface=lo${WEFT_SET:+;$WEFT_SET}" LC_ALL=C
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Prints what the contender needs and this host lacks, if anything.
lacking() {
    case $1 in
    ucx-*) [ -x "$conda/bin/ucx_perftest" ] || echo "ucx_perftest under WEFT_CONDA_PREFIX" ;;
    mpich-*) [ -x "$conda/bin/mpiexec.hydra" ] || echo "MPICH under WEFT_CONDA_PREFIX" ;;
    openmpi5-*) [ -x "$conda/open-mpi-5/bin/mpirun" ] || echo "Open MPI 5 under WEFT_CONDA_PREFIX" ;;
    openmpi-*) type mpirun.openmpi mpicc.openmpi &>/dev/null || echo "Open MPI (libopenmpi-dev)" ;;
    esac
    case $1 in
    ucx-* | mpich-tcp) [ -n "${BENCH_ISOLATED-}" ] || echo "root or user namespaces" ;;
    *-bare) pkg-config --exists libfabric || echo "libfabric's headers" ;;
    mpich-weft* | openmpi*-weft*) [ -e "$provider/libweft-fi.so" ] || echo "Weft's provider" ;;
    esac
    [ "$mpi_program" != lammps ] || { [[ $1 == openmpi-* ]] && type lmp &>/dev/null; } ||
        echo "a LAMMPS that is built for it"
}

measure() {
    local contender=$1 tcp=(--set weft.hardware=hw_tcp) content=reuse
    shift
    cells=("$@")
    [[ $contender != *-touch ]] || content="touch"
    local arguments=("$milliseconds" "${warm_up-}" "$@")
    [ "$mpi_program" != mpi_bench ] || arguments=("$milliseconds" "$content" "$@")

    case ${contender%-touch} in
    weft-shm) weft_perf hw_shm ;;
    weft-shm-alone) weft_perf hw_shm --set weft.hardware=hw_shm ;;
    weft-allocator) weft_perf hw_shm --memory weft ;;
    weft-tcp) weft_perf hw_tcp "${tcp[@]}" ;;
    weft-tcp-batches) weft_perf hw_tcp "${tcp[@]}" --set hw_tcp.hold_bursts=yes ;;
    weft-tcp-no-sessions) weft_perf hw_tcp "${tcp[@]}" --set peer.reconnect_timeout=0 ;;
    weft-runt | weft-longread) weft_perf hw_tcp "${tcp[@]}" --route "${contender#weft-}" ;;
    ucx-shm) ucx_perf sm ;;
    ucx-tcp) ucx_perf tcp ;;
    openmpi-weft) through_weft hw_shm open_mpi --mca pml cm --mca mtl ofi --mca btl self \
        --mca mtl_ofi_provider_include weft --mca osc pt2pt ;;
    openmpi-vader) open_mpi --mca pml ob1 --mca btl self,vader --mca osc ^ucx ;;
    openmpi-ucx) UCX_TLS=sm,self open_mpi --mca pml ucx --mca btl self \
        --mca pml_ucx_tls any --mca pml_ucx_devices any --mca osc ucx ;;
    openmpi-bare) through_bare open_mpi ;;
    openmpi-native) through_weft hw_shm as_component ;;
    openmpi5-bare) through_bare open_mpi_5 ;;
    openmpi5-weft) FI_PROVIDER=weft through_weft hw_shm open_mpi_5 --mca pml cm --mca mtl ofi \
        --mca opal_common_ofi_provider_include weft --mca btl self,ofi --mca osc rdma ;;
    openmpi5-sm) open_mpi_5 --mca pml ob1 --mca btl self,sm --mca osc ^ucx ;;
    openmpi5-ucx) UCX_TLS=sm,self open_mpi_5 --mca pml ucx --mca btl self \
        --mca pml_ucx_tls any --mca pml_ucx_devices any --mca osc ucx ;;
    mpich-weft) through_weft hw_shm mpich ofi FI_PROVIDER=weft ;;
    mpich-shm) mpich ofi FI_PROVIDER=shm ;;
    mpich-ucx) mpich ucx UCX_TLS=sm,self ;;
    mpich-weft-tcp) WEFT_SET="$WEFT_SET;weft.hardware=hw_tcp" \
        through_weft hw_tcp mpich ofi FI_PROVIDER=weft ;;
    # By default it stops reading after a few unexpected messages, and the probe pattern hangs.
    mpich-tcp) FI_TCP_MAX_SAVED=4096 mpich ofi FI_PROVIDER=tcp ;;
    mpich-ucx-tcp) mpich ucx UCX_TLS=tcp,self ;;
    bare-*) bare "${contender#bare-}" ;;
    esac
}

weft_perf() {
    local hardware=$1 cell line
    shift
    [ "$content" = reuse ] || set -- "$@" --touch
    for cell in "${cells[@]}"; do
        line=$("${limit[@]}" "$build/tools/weft/weft" perf --json --time "${milliseconds}ms" \
            --test "${cell%:*}" --size "${cell#*:}" "$@")
        [[ $line == *"\"hardware\": \"$hardware\""* ]] || die "not over $hardware: $line"
        if [[ $line =~ \"latency_us\":\ ([0-9.]+) ]]; then
            echo "$cell ${BASH_REMATCH[1]}e3"
        elif [[ $line =~ \"messages_per_s\":\ ([0-9.]+) ]]; then
            awk -v cell="$cell" -v rate="${BASH_REMATCH[1]}" 'BEGIN { print cell, 1e9 / rate }'
        fi
    done
}

bare() {
    local cell
    for cell in "${cells[@]}"; do
        "${limit[@]}" "$build/bench/bare" "$milliseconds" "$1" "$cell"
    done
}

# ---- UCX ----

# Starts a server on a free port, and sets `port` and `server`. The client must not start before
# the port is known to be this server's.
ucx_serve() {
    local attempt
    for attempt in 1 2 3 4 5; do
        port=$((20000 + RANDOM % 10000))
        : >"$work/ucx.log"
        "${limit[@]}" stdbuf -oL "$conda/bin/ucx_perftest" -p "$port" -c "${cores[1]}" \
            >>"$work/ucx.log" 2>&1 &
        server=$!
        while kill -0 "$server" 2>/dev/null; do
            grep -q 'Waiting for connection' "$work/ucx.log" && return
            sleep 0.01
        done
    done
    die "ucx_perftest did not start in $attempt attempts: $(cat "$work/ucx.log")"
}

# ucx_once CELL COUNT: prints the nanoseconds for one message.
ucx_once() {
    local test=(-t tag_bw -O 64) port server
    [ "${1%:*}" = stream ] || test=(-t tag_lat)
    ucx_serve
    "${limit[@]}" "$conda/bin/ucx_perftest" 127.0.0.1 -p "$port" -c "${cores[0]}" "${test[@]}" \
        -s "${1#*:}" -n "$2" -w $(($2 / 10 + 1)) -f -v >"$work/ucx.out" ||
        { kill "$server"; die "ucx_perftest failed: $(cat "$work/ucx.out")"; }
    wait "$server"
    # The last field is the overall message rate. A latency test counts both directions in it.
    awk -F, '$NF + 0 > 0 { rate = $NF } END { print 1e9 / rate }' "$work/ucx.out"
}

# ucx_perftest takes a count, not a time, so a short first run finds the count for each cell.
ucx_perf() {
    local cell pace
    export UCX_TLS=$1 UCX_NET_DEVICES=lo
    for cell in "${cells[@]}"; do
        pace=$work/ucx-$1-$cell
        [ -s "$pace" ] || ucx_once "$cell" $((100 + 20000000 / (${cell#*:} + 2000))) >"$pace"
        ucx_once "$cell" "$(awk -v ms="$milliseconds" '{ printf "%d", 10 + ms * 1e6 / $1 }' \
            "$pace")" >"$pace.new"
        mv "$pace.new" "$pace"
        echo "$cell $(cat "$pace")"
    done
}

# ---- MPI ----

open_mpi() {
    local launcher=(env UCX_NET_DEVICES=lo "${limit[@]}" mpirun.openmpi -n 2 --allow-run-as-root
        --host localhost:2 --mca oob_tcp_if_include lo "$@")
    [ "$mpi_program" != lammps ] || { lammps "${launcher[@]}" --bind-to core; return; }
    [ -x "$work/openmpi" ] ||
        mpicc.openmpi -O3 -D_GNU_SOURCE "$here/$mpi_program.c" -o "$work/openmpi"
    "${launcher[@]}" --bind-to none "$work/openmpi" "${arguments[@]}"
}

# lammps LAUNCHER...: the time of one step. Each sends at least one message.
lammps() {
    local cell
    for cell in "${cells[@]}"; do
        "$@" lmp -log none -in "$here/lammps.in" -var atoms "${cell#*:}" \
            -var milliseconds "$milliseconds" |
            awk -v cell="$cell" '/^Loop time of/ { seconds = $4; steps = $9 }
                END { print cell, 1e9 * seconds / steps, steps }'
    done
}

# link_with PREFIX PROGRAM: conda's mpicc would want conda's compiler.
link_with() {
    [ -x "$2" ] || "${CC:-cc}" -O3 -D_GNU_SOURCE -I"$1/include" "$here/$mpi_program.c" -o "$2" \
        -L"$1/lib" -Wl,-rpath,"$1/lib" -lmpi
}

open_mpi_5() {
    link_with "$conda/open-mpi-5" "$work/openmpi5"
    UCX_NET_DEVICES=lo "${limit[@]}" "$conda/open-mpi-5/bin/mpirun" -n 2 --allow-run-as-root \
        --bind-to none --host localhost:2 --prtemca prte_if_include lo "$@" \
        "$work/openmpi5" "${arguments[@]}"
}

# mpich NETMOD VARIABLE=VALUE. Without NOLOCAL, MPICH would use its own shared memory.
mpich() {
    link_with "$conda" "$work/mpich"
    env "$2" MPIR_CVAR_CH4_NETMOD="$1" MPIR_CVAR_NOLOCAL=1 FI_TCP_IFACE=lo UCX_NET_DEVICES=lo \
        "${limit[@]}" "$conda/bin/mpiexec.hydra" -iface lo -n 2 \
        "$work/mpich" "${arguments[@]}"
}

# through_weft HARDWARE COMMAND...: an MPI that cannot use the provider may quietly use something
# else, so Weft's own counters must account for every message that was timed.
through_weft() {
    local hardware=$1 stats timed carried
    shift
    stats=$(mktemp -d "$work/stats.XXXXXX")
    FI_PROVIDER_PATH=$provider WEFT_STATS=$stats "$@" >"$stats/timed"
    timed=$(awk '{ sum += $3 } END { printf "%d", sum }' "$stats/timed")
    carried=$(cat "$stats"/*.json | grep -o '"routes": *{[^}]*}' |
        awk -F'[:,]' '{ for (i = 3; i <= NF; i += 2) sum += $i } END { printf "%d", sum }')
    [ "$carried" -ge "$timed" ] || die "Weft carried only $carried of $timed messages"
    [ "$(grep -l "\"$hardware\": {[^}]*\"reached\": [1-9]" "$stats"/*.json | wc -l)" -ge 2 ] ||
        die "Weft did not use $hardware"
    cat "$stats/timed"
}

# through_bare OPEN_MPI: pml cm has nothing to fall back on, so nothing needs checking.
through_bare() {
    [ -e "$work/libbare-fi.so" ] || "${CC:-cc}" -O2 -shared -fPIC -D_GNU_SOURCE \
        "$here/bare_provider.c" -o "$work/libbare-fi.so" -lfabric
    FI_PROVIDER_PATH=$work FI_PROVIDER=bare "$1" --mca pml cm --mca mtl ofi --mca btl self \
        --mca mtl_ofi_provider_include bare
}

as_component() {
    [ -e "$work/mca_mtl_bare.so" ] || mpicc.openmpi -O2 -shared -fPIC -I"$here/../framework/include" \
        "$here/bare_component.c" -o "$work/mca_mtl_bare.so" -L"$library" -lweft
    LD_LIBRARY_PATH=$library open_mpi --mca pml cm --mca mtl bare --mca btl self \
        --mca mca_base_component_path "$work:$(ompi_info --path pkglibdir | awk '{ print $2 }')"
}
