"""Exceptions and plain values. All of them can be pickled."""

from __future__ import annotations

from typing import NamedTuple


class Error(Exception):
    """A failure, with Weft's text. `status` is its name in docs/errors.md."""

    status = ""


class InvalidError(Error, ValueError):
    """A wrong argument or setting, or a call on something that is closed."""


class CanceledError(Error):
    """The request was canceled, its peer was removed or its endpoint was closed."""


class TruncatedError(Error):
    """The message was longer than the buffer, which holds its start."""


class AccessError(Error):
    """The peer refused the key, the range or the right, or has closed the region."""


class PeerError(Error, ConnectionError):
    """The peer was never reached, or is lost."""


_CLASSES: dict[str, type[Error]] = {
    "invalid": InvalidError,
    "config": InvalidError,
    "canceled": CanceledError,
    "truncated": TruncatedError,
    "access": AccessError,
    "unreachable": PeerError,
    "no_handshake": PeerError,
    "peer_lost": PeerError,
}


def make_error(status: str, text: str) -> Error:
    error = _CLASSES.get(status, Error)(text)
    error.status = status
    return error


class RegionHandle(NamedTuple):
    """All that a peer needs to reach a region. Whoever has it has the region's rights."""

    address: int
    length: int
    key: int


class Verdict(NamedTuple):
    """What becomes of one route: it is "chosen", a "fallback" or has "lost", and why."""

    route: str
    outcome: str
    reason: str | None
