"""Messages, remote memory, batches and what a context tells about itself."""

import pickle

import numpy
import pytest

import weft


class Tensor:
    """Offers only DLPack, as PyTorch's tensors do."""

    def __init__(self, array, device=(1, 0)):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = lambda: device


@pytest.mark.parametrize("length", [0, 8, 70_000, 3_000_000])
def test_a_message_arrives_with_its_tag_data_and_sender(pair, length):
    sent = numpy.random.default_rng(length).bytes(length)
    got = bytearray(length + 5)
    receiving = pair.b.recv(got, tag=0x100, ignore=0xFF)
    pair.a.send(pair.to_b, sent, tag=0x107, data=2**64 - 1).wait(timeout=30)
    done = receiving.wait(30)
    assert (done.length, done.tag, done.data) == (length, 0x107, 2**64 - 1)
    assert got[:length] == sent
    assert done.peer == pair.b.peer(pair.a.address)


def test_peeking_polling_and_truncation(pair):
    pair.a.send(pair.to_b, b"12345678", tag=3)
    while (waiting := pair.b.peek(tag=3)) is None:
        pass
    assert waiting[1:] == (3, 8)
    got = bytearray(3)
    receiving = pair.b.recv(got, tag=3)
    while not receiving.done():
        pass
    with pytest.raises(weft.TruncatedError, match="holds only 3 bytes"):
        receiving.wait()
    assert got == b"123"


def test_tensors_travel_without_a_copy(pair):
    sent, got = numpy.arange(12.0).reshape(3, 4), numpy.zeros((3, 4))
    pair.a.send(pair.to_b, Tensor(sent))
    pair.b.recv(Tensor(got)).wait(30)
    assert (got == sent).all()
    with pair.context.region(Tensor(got[1:])) as region:
        assert region.handle[:2] == (got.ctypes.data + 32, 64)


@pytest.mark.parametrize(
    "buffer, text",
    [
        (Tensor(numpy.zeros(4), device=(2, 0)), "on a GPU"),
        (Tensor(numpy.zeros((4, 4))[:, 1]), "not contiguous"),
        (numpy.zeros(8)[::2], "not contiguous"),
        (numpy.array([None, "x"]), "Python objects"),
        (b"fixed", "not writable"),
        ("text", "neither a buffer nor"),
    ],
)
def test_unfit_buffers_are_refused(pair, buffer, text):
    with pytest.raises((BufferError, TypeError, ValueError), match=text):
        pair.b.recv(buffer)


def test_reads_writes_and_rights(pair):
    memory = numpy.frombuffer(pair.context.alloc(4096), numpy.uint8)
    got = bytearray(4)
    with pair.context.region(memory, writable=True) as region:
        handle = pickle.loads(pickle.dumps(region.handle))
        pair.a.write(pair.to_b, b"abc", handle, 101).wait(30)
        pair.a.read(pair.to_b, got, handle, 100).wait(30)
        assert got == b"\0abc"
        with pytest.raises(weft.InvalidError, match="outside the region"):
            pair.a.read(pair.to_b, got, handle, 4093)
    with pytest.raises(weft.AccessError):
        pair.a.read(pair.to_b, got, handle).wait(30)
    with pair.context.region(memory) as region, pytest.raises(weft.AccessError):
        pair.a.write(pair.to_b, b"x", region.handle).wait(30)


def test_atomics(pair):
    cells, before = numpy.array([5, 6]), numpy.zeros(2, int)
    handle = pair.context.region(cells, writable=True).handle
    pair.a.atomic(pair.to_b, "sum", numpy.array([1, -10]), handle, result=before).wait(30)
    assert (list(before), list(cells)) == ([5, 6], [6, -4])
    new, expected = numpy.array([70, 80]), numpy.array([6, 0])
    pair.a.atomic(pair.to_b, "swap_eq", new, handle, compare=expected, result=before).wait(30)
    assert (list(before), list(cells)) == ([6, -4], [70, -4])
    with pytest.raises(weft.InvalidError, match="type and length"):
        pair.a.atomic(pair.to_b, "sum", new, handle, result=before[:1])


@pytest.mark.parametrize("size", [64, 16384])
def test_blocks_move_and_the_notice_follows(pair, size):
    rng = numpy.random.default_rng(size)
    pages = rng.integers(0, 256, (1000, size), numpy.uint8)
    order = rng.permutation(1000)
    blocks = numpy.stack([numpy.arange(1000) * size, order * size, numpy.full(1000, size)], axis=1)
    got, back = numpy.zeros_like(pages), numpy.zeros_like(pages)
    with pair.context.region(pages) as region:
        pair.a.read_blocks(pair.to_b, got, region.handle, blocks).wait(30)
    assert (got == pages[order]).all()
    with pair.context.region(back, writable=True) as region:
        listed = [tuple(block) for block in blocks.tolist()]
        pair.a.write_blocks(pair.to_b, got, region.handle, listed, notice=9)
        pair.b.recv(bytearray(), tag=9).wait(30)
        assert (back == pages).all()


@pytest.mark.parametrize(
    "blocks", [[(0, 0, 9)], [(-1, 0, 1)], [(0, 0)], numpy.array([[0, -8, 8]]), numpy.zeros((1, 3))]
)
def test_bad_blocks_are_refused(pair, blocks):
    handle = pair.context.region(bytearray(8)).handle
    with pytest.raises((ValueError, OverflowError)):
        pair.a.read_blocks(pair.to_b, bytearray(8), handle, blocks)


def test_a_lost_peer_is_an_error_and_an_event(pair):
    pair.a.send(pair.to_b, b"x", delivered=True)
    pair.b.recv(bytearray(1)).wait(30)
    receiving = pair.a.recv(bytearray(1), peer=pair.to_b)
    pair.b.close()
    with pytest.raises(weft.PeerError) as caught:
        receiving.wait(30)
    assert pickle.loads(pickle.dumps(caught.value)).status == caught.value.status == "peer_lost"
    assert [event.status for event in pair.a.events()] == ["peer_lost"]


def test_settings_counters_and_explanations(pair):
    settings = {"weft.hardware": pair.context.settings()["weft.hardware"], "hw_tcp.interface": "lo"}
    hardware = settings["weft.hardware"]
    pair.a.send(pair.to_b, b"x")
    pair.b.recv(bytearray(1)).wait(30)
    assert pair.to_b.hardware == hardware
    assert pair.b.counters()["messages_received"] == 1
    assert pair.context.explain("send", 8, hardware)[0][:2] == ("eager", "chosen")
    pair.context.reconfigure({**settings, "route.medium.priority": 99, "route.medium.min_size": 0})
    assert pair.context.explain("send", 8, hardware)[0].route == "medium"
    with pytest.raises(weft.InvalidError, match='did you mean "mode"'):
        weft.Context({"wait.mood": "spin"})
