"""Messages, remote memory and batches of blocks, over EFA, verbs, shared memory and TCP.

with weft.Context() as context, context.endpoint() as a, context.endpoint() as b:
    receiving = b.recv(got, tag=7)
    a.send(a.peer(b.address), sent, tag=7).wait(timeout=10)
    receiving.wait()
"""

from ._core import Context, Endpoint, Peer, Region, Request, __version__
from ._values import (
    AccessError,
    CanceledError,
    Error,
    InvalidError,
    PeerError,
    RegionHandle,
    TruncatedError,
    Verdict,
)

__all__ = [
    "AccessError",
    "CanceledError",
    "Context",
    "Endpoint",
    "Error",
    "InvalidError",
    "Peer",
    "PeerError",
    "Region",
    "RegionHandle",
    "Request",
    "TruncatedError",
    "Verdict",
    "__version__",
]
