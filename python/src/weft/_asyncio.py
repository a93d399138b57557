"""Awaiting requests: the event loop watches the endpoint's descriptor while any is awaited."""

from __future__ import annotations

import asyncio
import contextlib
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._core import Endpoint, Request

# A thread that waits on the same endpoint may take a wake-up that was meant for the loop.
LOOK_AGAIN_S = 0.1


class Watcher:
    def __init__(self, loop: asyncio.AbstractEventLoop, endpoint: Endpoint) -> None:
        self.loop = loop
        self.endpoint = endpoint
        self.users = 0
        self.fd = os.dup(endpoint._fileno())  # the loop's, so the endpoint may close at any time
        self.next_turn: asyncio.Handle = loop.call_soon(self.turn)
        loop.add_reader(self.fd, self.turn)

    def turn(self) -> None:
        self.next_turn.cancel()
        delay = LOOK_AGAIN_S if self.endpoint._progress_and_arm() else 0
        self.next_turn = self.loop.call_later(delay, self.turn)

    def close(self) -> None:
        self.next_turn.cancel()
        self.loop.remove_reader(self.fd)
        os.close(self.fd)


_watchers: dict[tuple[asyncio.AbstractEventLoop, Endpoint], Watcher] = {}


async def wait(endpoint: Endpoint, request: Request) -> Request:
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()

    def wake() -> None:  # on whichever thread takes the completion
        with contextlib.suppress(RuntimeError):  # the loop is closed
            loop.call_soon_threadsafe(ended.set)

    if not request.done() and request._call_when_done(wake):
        key = loop, endpoint
        watcher = _watchers[key] = _watchers.get(key) or Watcher(loop, endpoint)
        watcher.users += 1
        try:
            await ended.wait()
        finally:
            request._forget(wake)
            watcher.users -= 1
            if not watcher.users:
                _watchers.pop(key).close()
    return request.wait()
