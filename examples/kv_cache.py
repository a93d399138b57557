"""A prefill worker serves a paged KV cache while it computes, and a decode worker pulls from it.

host1$ python3 kv_cache.py prefill           # prints its address, which is a secret
host2$ python3 kv_cache.py decode ADDRESS --reset-link
"""

from __future__ import annotations

import json
import sys

import numpy

import weft

PAGE, PAGES, PAGES_PER_REQUEST = 16384, 4096, 2048
ASK, PAGE_TABLE, PULLED = range(3)  # tags


def prefill(context: weft.Context, endpoint: weft.Endpoint) -> None:
    cache = numpy.frombuffer(context.alloc(PAGES * PAGE), numpy.uint16).reshape(PAGES, -1)
    pages = numpy.random.default_rng().permutation(PAGES)[:PAGES_PER_REQUEST]
    cache[pages] = numpy.arange(len(pages))[:, None]  # stands for the keys and values
    print(endpoint.address.hex(), flush=True)

    with context.region(cache) as region:
        decoder = endpoint.recv(bytearray(), tag=ASK).wait().peer
        assert decoder is not None
        endpoint.send(decoder, json.dumps([region.handle, pages.tolist()]).encode(), tag=PAGE_TABLE)
        pulled = endpoint.recv(bytearray(), tag=PULLED, peer=decoder)
        weights = numpy.ones((500, 500))
        while not pulled.done():
            weights = numpy.tanh(weights @ weights)  # meanwhile, Weft's thread serves the reads
        pulled.wait()  # the pages are free for another request


def decode(endpoint: weft.Endpoint, address: str, reset_link: bool) -> None:
    prefiller = endpoint.peer(bytes.fromhex(address))
    endpoint.send(prefiller, b"", tag=ASK)
    table = bytearray(1 << 20)
    length = endpoint.recv(table, tag=PAGE_TABLE, peer=prefiller).wait(timeout=60).length
    handle, pages = json.loads(table[:length])

    cache = numpy.empty((len(pages), PAGE // 2), numpy.uint16)
    blocks = [(slot * PAGE, page * PAGE, PAGE) for slot, page in enumerate(pages)]
    pulling = endpoint.read_blocks(
        prefiller, cache, weft.RegionHandle(*handle), blocks, notice=PULLED
    )
    if reset_link and prefiller.hardware == "hw_shm":
        print("shared memory has no network to fail; set WEFT_SET=weft.hardware=hw_tcp for a reset")
    elif reset_link:
        prefiller.break_link()  # as a network fault would; the batch goes on over a new link
    pulling.wait(timeout=60)

    if not (cache == numpy.arange(len(pages))[:, None]).all():
        sys.exit("a page is wrong")
    replaced = endpoint.counters()["reconnections"]
    print(f"pulled {len(pages)} pages, all correct; links replaced: {replaced}")


def main(arguments: list[str]) -> None:
    with weft.Context() as context, context.endpoint() as endpoint:
        if arguments == ["prefill"]:
            prefill(context, endpoint)
        elif len(arguments) >= 2 and arguments[0] == "decode":
            decode(endpoint, arguments[1], "--reset-link" in arguments)
        else:
            sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
