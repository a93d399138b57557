# An operation, from posting to its result.

# Python runs signal handlers only between waits.
cdef int LONGEST_WAIT_MS = 50


@cython.final
@cython.no_gc  # the endpoint refers to it only while it is pending, and then means to keep it
@cython.freelist(16)
cdef class Request:
    """An operation that is under way. Wait for it, poll it or await it.

    It holds its buffers until it ends, even if the program drops it.
    """

    cdef slot slot
    cdef Endpoint endpoint
    cdef Hold held
    cdef list callbacks

    def __init__(self):
        raise TypeError("requests come from an endpoint's methods")

    def __dealloc__(self):
        free(<void *>self.slot.completion.error)

    def done(self):
        """Makes progress without blocking, and says whether it has ended, well or not."""
        if not slot_is_done(&self.slot):
            self.endpoint.turn(0)
        return slot_is_done(&self.slot)

    def wait(self, timeout=None):
        """Returns the request once it has succeeded, or raises its error.

        After `timeout` seconds it raises TimeoutError, and the operation goes on.
        """
        cdef Endpoint endpoint = self.endpoint
        cdef double limit = INFINITY if timeout is None else timeout
        cdef double left = limit, began = 0
        cdef weft_ep *ep
        cdef int wait_ms

        if isnan(limit):
            raise invalid("the time-out is not a number")
        while not slot_is_done(&self.slot):
            if not began and timeout is not None:
                began = monotonic()
            wait_ms = <int>ceil(1000 * max(0.0, min(left, LONGEST_WAIT_MS / 1000.0)))
            if endpoint.closing:
                time.sleep(0.001)  # another thread is about to end the request
            else:
                ep = endpoint.enter()
                with nogil:
                    slot_wait(&self.slot, ep, wait_ms)
                endpoint.leave()
            if slot_is_done(&self.slot):
                break
            PyErr_CheckSignals()
            left = limit - (monotonic() - began)
            if left <= 0:
                raise TimeoutError(f"the request did not end within {timeout} s")
        self.held = None
        if self.slot.completion.status:
            raise failure(self.slot.completion.status, self.slot.completion.error)
        return self

    def __await__(self):
        from . import _asyncio

        return _asyncio.wait(self.endpoint, self).__await__()

    def cancel(self):
        """Cancels a batch or an unmatched receive, which then ends with CanceledError.

        Returns False if it is too late, or the operation is of another kind.
        """
        cdef int status

        if slot_is_done(&self.slot) or self.endpoint.closing:
            return False
        status = weft_cancel(self.endpoint.enter(), &self.slot)
        self.endpoint.leave()
        return status == 0

    cdef weft_completion *result(self) except NULL:
        if not slot_is_done(&self.slot):
            raise invalid("the request has not ended")
        return &self.slot.completion

    @property
    def length(self):
        """The bytes that it moved."""
        return self.result().length

    @property
    def tag(self):
        """The message's tag."""
        return self.result().tag

    @property
    def data(self):
        """The 64 bits that came with the message, or None."""
        return self.result().data if self.result().flags & WEFT_DATA else None

    @property
    def peer(self):
        """The other side, or None for a receive from anyone that met nobody."""
        return self.endpoint.peer_with(self.result().peer)

    def _call_when_done(self, callback):
        if self.callbacks is None:
            self.callbacks = []
        self.callbacks.append(callback)
        return not slot_is_done(&self.slot)

    def _forget(self, callback):
        if self.callbacks and callback in self.callbacks:
            self.callbacks.remove(callback)

    cdef void finish(self):
        callbacks, self.callbacks = self.callbacks, None
        self.held = None
        if callbacks is not None:
            for callback in callbacks:
                callback()


cdef double monotonic():
    cdef timespec now

    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec + now.tv_nsec / 1e9
