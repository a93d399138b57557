"""Waiting, threads, asyncio, and programs that drop or close things at the wrong time."""

import asyncio
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import pytest

import weft


def test_a_request_outlasts_a_time_out_and_can_be_canceled(pair):
    receiving = pair.b.recv(bytearray(1))
    for timeout in 0, 0.01:
        with pytest.raises(TimeoutError):
            receiving.wait(timeout)
    assert receiving.cancel()
    with pytest.raises(weft.CanceledError):
        receiving.wait()
    assert not receiving.cancel()


def test_waiting_lets_other_threads_run_and_honours_ctrl_c(pair):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
        pair.b.recv(bytearray(1)).wait(30)


def test_a_dropped_buffer_lives_exactly_as_long_as_weft_holds_it(pair):
    got = numpy.zeros(1_000_000)
    alive = weakref.ref(got)
    pair.b.recv(got)
    del got
    gc.collect()
    assert alive() is not None
    pair.a.send(pair.to_b, numpy.ones(1_000_000), delivered=True).wait(30)
    pair.b.progress()
    assert alive() is None


def test_a_held_buffer_cannot_be_resized(pair):
    memory = bytearray(8)
    with pair.context.region(memory), pytest.raises(BufferError):
        memory.extend(bytes(1000))
    memory.extend(bytes(1000))


def test_threads_share_an_endpoint(pair):
    def exchange(tag):
        got = bytearray(1)
        for turn in range(100):
            receiving = pair.b.recv(got, tag=tag)
            pair.a.send(pair.to_b, bytes([turn]), tag=tag).wait(30)
            assert receiving.wait(30) and got[0] == turn

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(exchange, range(4)))


def test_closing_ends_another_threads_wait(pair):
    receiving = pair.b.recv(bytearray(1))
    threading.Timer(0.02, pair.context.close).start()
    with pytest.raises(weft.CanceledError, match="closed"):
        receiving.wait(30)


def test_closed_things_raise_and_memory_outlives_its_context(pair):
    view = pair.context.alloc(1 << 20)
    pair.context.close()
    view[-1] = 7
    calls = [pair.context.endpoint, pair.context.settings, pair.a.counters, pair.to_b.remove]
    for call in [*calls, lambda: pair.a.send(pair.to_b, view), lambda: pair.context.region(view)]:
        with pytest.raises(weft.InvalidError, match="closed"):
            call()


def test_misuse_raises(pair):
    class Treacherous:
        def __dlpack_device__(self):
            pair.a.close()
            return 1, 0

        __dlpack__ = numpy.zeros(1).__dlpack__

    for call in [
        lambda: weft.Request.__new__(weft.Request).wait(),
        lambda: weft.Peer.__new__(weft.Peer).remove(),
        lambda: weft.Endpoint(None),
        lambda: pickle.dumps(pair.a),
        lambda: pair.b.send(pair.to_b, b""),
        lambda: pair.a.send(None, b""),
        lambda: pair.a.peer(bytes(1000)),
        lambda: pair.a.peer(b"junk"),
        lambda: pair.a.send(pair.to_b, Treacherous()),
    ]:
        with pytest.raises((weft.InvalidError, TypeError, AttributeError)):
            call()


def test_a_forked_child_leaves_its_parents_endpoints_alone(pair):
    if (child := os.fork()) == 0:
        try:
            pair.a.send(pair.to_b, b"child")
        except weft.InvalidError:
            pair.context.close()
            os._exit(0)
        os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    pair.a.send(pair.to_b, b"x")
    assert pair.b.recv(bytearray(8)).wait(30).length == 1


@pytest.mark.parametrize("thread", [True, False])
def test_requests_can_be_awaited(thread):
    async def exchange(a, b, tag):
        got = bytearray(500_000)
        await asyncio.gather(
            b.recv(got, tag=tag), a.send(a.peer(b.address), bytes([tag]) * len(got), tag=tag)
        )
        return set(got)

    async def main():
        with weft.Context({"weft.hardware": "hw_shm", "progress.thread": thread}) as context:
            a, b = context.endpoint(), context.endpoint()
            assert await asyncio.gather(*(exchange(a, b, tag) for tag in (1, 2))) == [{1}, {2}]
            receiving = b.recv(bytearray(1))
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(receiving, 0.01)
            asyncio.get_running_loop().call_later(0.01, b.close)
            with pytest.raises(weft.CanceledError):
                await receiving

    asyncio.run(asyncio.wait_for(main(), 30))


def test_a_program_may_end_with_everything_open():
    program = """if True:
        import threading, weft
        endpoint = weft.Context({"weft.hardware": "hw_shm"}).endpoint()
        receiving = endpoint.recv(bytearray(1))
        def wait():
            try:
                receiving.wait()
            except weft.CanceledError:
                pass
        threading.Thread(target=wait, daemon=True).start()
    """
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=30)
    assert (ended.returncode, ended.stderr) == (0, b"")


@pytest.mark.parametrize("hardware, replaced", [("hw_tcp", 1), ("hw_shm", 0)])
def test_the_example_survives_a_link_reset(hardware, replaced):
    example = [sys.executable, Path(__file__).parents[2] / "examples/kv_cache.py"]
    environment = {**os.environ, "WEFT_SET": f"weft.hardware={hardware};hw_tcp.interface=lo"}
    with subprocess.Popen(
        [*example, "prefill"], stdout=subprocess.PIPE, env=environment
    ) as prefill:
        try:
            decode = [*example, "decode", prefill.stdout.readline().strip(), "--reset-link"]
            output = subprocess.check_output(decode, env=environment, timeout=60, text=True)
            assert prefill.wait(30) == 0
        finally:
            prefill.kill()
    assert f"pulled 2048 pages, all correct; links replaced: {replaced}" in output
