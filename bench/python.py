"""Weft from Python, each figure beside its peer's from the same run. It needs two free cores.

Usage: bench/python.py BUILD_DIRECTORY [hw_shm|hw_tcp]...
Run it with a Python that has weft, NumPy and mpi4py. UCX comes from WEFT_CONDA_PREFIX.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy

import weft

BLOCKS, BLOCK = 10_000, 16384
MIB, WINDOW, TRIPS, ROUNDS = 1 << 20, 64, 10_000, 5
PEERS = {"hw_shm": ("sm,self", "self,vader"), "hw_tcp": ("tcp,self", "self,tcp")}


def take_core(rank):
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])


def best_seconds(work):
    def seconds():
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return min(seconds() for _ in range(ROUNDS))


def output(command, **environment):
    environment = {**os.environ, "UCX_NET_DEVICES": "lo", **environment}
    return subprocess.check_output(command, env=environment, text=True, timeout=120)


def time_reads(context, endpoint, peer, rank, line, memory):
    """The GB/s of the scattered blocks, and of one read of all of them."""
    numpy.frombuffer(memory, numpy.uint8)[:] = rank
    if rank:
        with context.region(memory) as region:
            line.send(region.handle)
            return endpoint.recv(bytearray()).wait(100)
    handle, index = line.recv(), numpy.arange(BLOCKS)
    lengths = numpy.full(BLOCKS, BLOCK)
    blocks = numpy.stack([index * BLOCK, index * 7919 % BLOCKS * BLOCK, lengths], axis=1)
    scattered = best_seconds(lambda: endpoint.read_blocks(peer, memory, handle, blocks).wait(60))
    assert numpy.frombuffer(memory, numpy.uint8).all()
    whole = best_seconds(lambda: endpoint.read(peer, memory, handle).wait(60))
    endpoint.send(peer, b"").wait(60)
    return [BLOCKS * BLOCK / seconds / 1e9 for seconds in (scattered, whole)]


def run_side(hardware, rank, line, results):
    def stream():
        for _ in range(4):
            start = endpoint.recv if rank else lambda buffer: endpoint.send(peer, buffer)
            for request in [start(large) for _ in range(WINDOW)]:
                request.wait(60)
        (endpoint.send(peer, small) if rank else endpoint.recv(small)).wait(60)

    def trips():
        for _ in range(TRIPS):
            if rank:
                endpoint.recv(small).wait()
            endpoint.send(peer, small).wait()
            if not rank:
                endpoint.recv(small).wait()

    take_core(rank)
    small, large = bytearray(8), bytearray(b"x" * MIB)
    with weft.Context({"weft.hardware": hardware, "hw_tcp.interface": "lo"}) as context:
        endpoint = context.endpoint()
        line.send(endpoint.address)
        peer = endpoint.peer(line.recv())
        figures = [
            time_reads(context, endpoint, peer, rank, line, allocate(BLOCKS * BLOCK))
            for allocate in (bytearray, context.alloc)
        ]
        figures += [
            4 * WINDOW * MIB / best_seconds(stream) / 1e9,
            best_seconds(trips) / TRIPS * 1e6,
        ]
    if not rank:
        results.put(figures)


def run_mpi_rank():
    from mpi4py import MPI

    def trips():
        for _ in range(TRIPS):
            if rank:
                world.Recv(small, 0)
            world.Send(small, 1 - rank)
            if not rank:
                world.Recv(small, 1)

    world, small = MPI.COMM_WORLD, bytearray(8)
    rank = world.rank
    take_core(rank)
    microseconds = best_seconds(trips) / TRIPS * 1e6
    if not rank:
        print(microseconds)


def measure_ucx(transports):
    prefix, source = os.environ["WEFT_CONDA_PREFIX"], Path(__file__).with_name("ucx_gets.c")
    with tempfile.TemporaryDirectory() as scratch:
        paths = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
        output(
            ["cc", "-O2", "-D_GNU_SOURCE", *paths, source, "-lucp", "-lucs", f"-o{scratch}/gets"]
        )
        return float(output([f"{scratch}/gets"], UCX_TLS=transports, UCX_LOG_LEVEL="error"))


def measure_mpi(transports):
    launch = "mpirun.openmpi -n 2 --allow-run-as-root --bind-to none --host localhost:2".split()
    chosen = {
        "pml": "ob1",
        "btl": transports,
        "btl_tcp_if_include": "lo",
        "oob_tcp_if_include": "lo",
    }
    parameters = {f"OMPI_MCA_{name}": value for name, value in chosen.items()}
    return float(output([*launch, sys.executable, __file__, "--mpi-rank"], **parameters))


def measure_perf(build, hardware):
    command = [f"{build}/tools/weft/weft", *"perf --test stream --size 1M --json".split()]
    result = json.loads(output(command, WEFT_SET=f"weft.hardware={hardware};hw_tcp.interface=lo"))
    return result["bytes_per_s"] / 1e9


def compare(build, hardware):
    results, lines = multiprocessing.Queue(), multiprocessing.Pipe()
    for rank, line in enumerate(lines):
        arguments = hardware, rank, line, results
        multiprocessing.Process(target=run_side, args=arguments, daemon=True).start()
    plain, mapped, stream, trip = results.get(timeout=120)
    ucx_transports, mpi_transports = PEERS[hardware]
    for work, ours, unit, peer, theirs in [
        ("10,000 blocks of 16 KiB", plain[0], "GB/s", "one read", plain[1]),
        ("the same", plain[0], "GB/s", "UCX gets", measure_ucx(ucx_transports)),
        ("the same, from alloc()", mapped[0], "GB/s", "one read", mapped[1]),
        ("1 MiB messages", stream, "GB/s", "weft perf", measure_perf(build, hardware)),
        ("8-byte round trip", trip, "us", "mpi4py", measure_mpi(mpi_transports)),
    ]:
        ratio = f"{ours / theirs:.2f} x {peer} ({theirs:.2f})"
        print(f"{hardware} {work:24} {ours:6.2f} {unit:4} = {ratio}")


if __name__ == "__main__":
    if sys.argv[1:] == ["--mpi-rank"]:
        run_mpi_rank()
    elif len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(PEERS):
        sys.exit(__doc__)
    else:
        for name in sys.argv[2:] or PEERS:
            compare(sys.argv[1], name)
