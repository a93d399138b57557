from collections.abc import Iterator
from typing import NamedTuple

import pytest

import weft


class Pair(NamedTuple):
    context: weft.Context
    a: weft.Endpoint
    b: weft.Endpoint
    to_b: weft.Peer


@pytest.fixture(params=["hw_shm", "hw_tcp"])
def pair(request: pytest.FixtureRequest) -> Iterator[Pair]:
    with weft.Context({"weft.hardware": request.param, "hw_tcp.interface": "lo"}) as context:
        a, b = context.endpoint(), context.endpoint()
        yield Pair(context, a, b, a.peer(b.address))
