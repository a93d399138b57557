# Endpoints, their peers and their operations.

# In the order of Weft's enumerations.
DATATYPES = ("int8 uint8 int16 uint16 int32 uint32 int64 uint64 float32 float64 complex64 "
             "complex128").split()
ATOMICS = ("min max sum prod lor land bor band lxor bxor read write swap_eq swap_ne swap_le "
           "swap_lt swap_ge swap_gt swap_masked").split()

cdef size_t MAX_EVENTS = 1024
# Moving less than this is quicker than handing the GIL to another thread.
cdef size_t LONG_POST = 65536


@cython.final
cdef class Peer:
    """Another endpoint, as one endpoint knows it."""

    cdef Endpoint endpoint
    cdef uint64_t handle

    def __init__(self):
        raise TypeError("peers come from Endpoint.peer()")

    @property
    def hardware(self):
        """The hardware module that reaches it, or None if none does yet."""
        cdef const char *name = weft_peer_hardware(self.endpoint.enter(), self.handle)

        found = name.decode() if name else None
        self.endpoint.leave()
        return found

    def remove(self):
        """Cancels its operations, and forgets it."""
        self.endpoint.leave_with(weft_peer_remove(self.endpoint.enter(), self.handle))

    def break_link(self):
        """Breaks its link as a network fault would, to try how a program fares."""
        self.endpoint.leave_with(weft_peer_break_link(self.endpoint.enter(), self.handle))

    def __eq__(self, other):
        return (isinstance(other, Peer) and (<Peer>other).endpoint is self.endpoint
                and (<Peer>other).handle == self.handle)

    def __hash__(self):
        return hash(self.handle)


cdef weft_remote remote_range(handle, uint64_t offset, uint64_t length) except *:
    cdef weft_remote whole = whole_range(handle)

    if offset > whole.length or length > whole.length - offset:
        raise invalid(f"{length} bytes at offset {offset} lie outside the region's {whole.length}")
    whole.address += offset
    whole.length = length
    return whole


cdef weft_remote whole_range(handle) except *:
    cdef weft_remote whole

    whole.address, whole.length, whole.key = handle
    return whole


@cython.final
cdef class Endpoint:
    """Sends and receives. Each operation starts at once, and returns a Request."""

    cdef Context context
    cdef Library library
    cdef weft_ep *ep  # NULL from when it starts to close
    cdef inbox inbox
    cdef unsigned callers  # threads that are inside a call on it
    cdef bint closing
    cdef object recent_events
    cdef readonly bytes address

    def __cinit__(self, Context context not None):
        cdef weft_ep_attr attr
        cdef weft_address address

        self.recent_events = collections.deque(maxlen=MAX_EVENTS)
        self.context, self.library = context, context.opened()
        memset(&attr, 0, sizeof(attr))
        attr.size, attr.flags = sizeof(attr), WEFT_EP_SHARED | WEFT_EP_PROGRESS_THREAD
        attr.sink, attr.sink_arg = inbox_sink, &self.inbox
        check(weft_ep_open(self.library.context, &attr, &self.ep))
        self.inbox.ep = self.ep
        context.endpoints.add(self)
        weft_ep_address(self.ep, &address)
        self.address = address.bytes[:address.length]

    # ---- Calls into Weft. No Python code may run between enter() and the call. ----

    cdef weft_ep *enter(self) except NULL:
        if not self.ep:
            raise invalid("the endpoint is closed, or was opened before a fork")
        self.callers += 1
        return self.ep

    cdef void leave(self):
        self.callers -= 1
        self.take_completions()

    cdef int leave_with(self, int status) except -1:
        self.callers -= 1
        try:
            return check(status)
        finally:
            self.take_completions()

    cdef void take_completions(self):
        cdef slot *taken
        cdef slot *later = inbox_take(&self.inbox)

        while later:
            taken, later = later, later.next
            if taken.request:
                request = <Request>taken.request
                Py_DECREF(request)
                request.finish()
            else:
                self.take_event(taken)

    cdef void take_event(self, slot *event):
        self.recent_events.append(failure(event.completion.status, event.completion.error))
        free(<void *>event.completion.error)
        free(event)

    cdef int turn(self, int timeout_ms) except -1:
        if self.closing:
            return 0

        cdef weft_ep *ep = self.enter()

        with nogil:
            weft_ep_wait(ep, timeout_ms)
        self.leave()
        return 0

    cdef Request start(self, Hold held, weft_request *plain, weft_batch *batch):
        cdef Request request = Request.__new__(Request)
        cdef weft_ep *ep
        cdef int status

        request.endpoint, request.held = self, held
        request.slot.request = <void *>request
        if plain:
            plain.context = &request.slot
        else:
            batch.context = &request.slot
        while True:
            ep = self.enter()
            Py_INCREF(request)  # Weft's, until take_completions()
            if plain and held.length < LONG_POST:
                status = weft_post(ep, plain)
            else:
                with nogil:
                    status = weft_post(ep, plain) if plain else weft_post_batch(ep, batch)
            if status == 0:
                self.leave()
                return request
            Py_DECREF(request)
            self.leave_with(0 if status == WEFT_ERR_AGAIN else status)
            self.turn(1)
            PyErr_CheckSignals()

    cdef uint64_t handle_of(self, Peer peer) except? 0:
        if peer is None:
            return WEFT_ANY_PEER
        if peer.endpoint is not self:
            raise invalid("the peer belongs to another endpoint")
        return peer.handle

    cdef Peer peer_with(self, uint64_t handle):
        if handle == WEFT_ANY_PEER:
            return None

        cdef Peer peer = Peer.__new__(Peer)

        peer.endpoint, peer.handle = self, handle
        return peer

    cdef int describe(self, weft_request *request, iovec *piece, uint32_t kind, uint32_t flags,
                      Peer peer, Hold held) except -1:
        memset(request, 0, sizeof(weft_request))
        piece.iov_base, piece.iov_len = held.start, held.length
        request.size, request.kind, request.flags = sizeof(weft_request), kind, flags
        request.peer, request.iov, request.iov_count = self.handle_of(peer), piece, 1
        return 0

    # ---- Peers and messages ----

    def peer(self, bytes address not None):
        """The peer with this address. Nothing is sent yet. A peer that had failed starts afresh."""
        cdef weft_address given
        cdef uint64_t handle = 0

        if len(address) > WEFT_MAX_ADDRESS:
            raise invalid(f"{len(address)} bytes are too many for an address")
        given.length = len(address)
        memcpy(given.bytes, <char *>address, given.length)
        self.leave_with(weft_peer_insert(self.enter(), &given, NULL, &handle))
        return self.peer_with(handle)

    def send(self, Peer peer not None, buffer, *, uint64_t tag=0, data=None, bint delivered=False):
        """Sends a message, with 64 bits of `data` if given.

        It ends when the buffer is free, or with `delivered` when the peer has received it.
        """
        cdef Hold held = hold(buffer, False)
        cdef weft_request request
        cdef iovec piece

        self.describe(&request, &piece, WEFT_SEND, WEFT_TAGGED | (WEFT_DELIVERY if delivered else 0),
                      peer, held)
        request.tag = tag
        if data is not None:
            request.flags, request.data = request.flags | WEFT_DATA, data
        return self.start(held, &request, NULL)

    def recv(self, buffer, *, uint64_t tag=0, uint64_t ignore=0, Peer peer=None):
        """Receives the first message whose tag equals `tag` outside the bits of `ignore`."""
        cdef Hold held = hold(buffer, True)
        cdef weft_request request
        cdef iovec piece

        self.describe(&request, &piece, WEFT_RECV, WEFT_TAGGED, peer, held)
        request.tag, request.ignore = tag, ignore
        return self.start(held, &request, NULL)

    def peek(self, *, uint64_t tag=0, uint64_t ignore=0, Peer peer=None):
        """The (peer, tag, length) of the waiting message that recv() would take, or None."""
        cdef uint64_t handle = self.handle_of(peer)
        cdef weft_completion found
        cdef int status

        self.turn(0)
        status = weft_peek(self.enter(), handle, tag, ignore, WEFT_TAGGED, &found, sizeof(found), NULL)
        self.leave_with(0 if status == WEFT_ERR_NOT_FOUND else status)
        return None if status else (self.peer_with(found.peer), found.tag, found.full_length)

    # ---- Remote memory ----

    cdef Request access(self, uint32_t kind, Peer peer, buffer, handle, uint64_t offset):
        cdef Hold held = hold(buffer, kind == WEFT_READ)
        cdef weft_remote remote = remote_range(handle, offset, held.length)
        cdef weft_request request
        cdef iovec piece

        self.describe(&request, &piece, kind, WEFT_DELIVERY, peer, held)
        request.remote, request.remote_count = &remote, 1
        return self.start(held, &request, NULL)

    def read(self, Peer peer not None, buffer, handle, uint64_t offset=0):
        """Fills the buffer from the peer's region, `offset` bytes in."""
        return self.access(WEFT_READ, peer, buffer, handle, offset)

    def write(self, Peer peer not None, buffer, handle, uint64_t offset=0):
        """Copies the buffer into the peer's region. It ends when the bytes are in place."""
        return self.access(WEFT_WRITE, peer, buffer, handle, offset)

    cdef Request batch(self, uint32_t kind, Peer peer, buffer, handle, blocks, notice):
        cdef Hold held = hold(buffer, kind == WEFT_READ)
        cdef bytes packed = pack_blocks(blocks)
        cdef weft_batch batch

        memset(&batch, 0, sizeof(batch))
        batch.size, batch.kind, batch.peer = sizeof(batch), kind, self.handle_of(peer)
        batch.buffer, batch.length, batch.remote = held.start, held.length, whole_range(handle)
        batch.blocks = <const weft_block *><char *>packed
        batch.block_count = len(packed) // sizeof(weft_block)
        if notice is not None:
            batch.flags, batch.tag = WEFT_TAGGED, notice
        return self.start(held, NULL, &batch)

    def read_blocks(self, Peer peer not None, buffer, handle, blocks, *, notice=None):
        """Reads any number of blocks, each (local offset, remote offset, length) in bytes.

        `blocks` may be an array of 64-bit integers in the shape (count, 3). With `notice`, the peer
        gets an empty message with that tag once all blocks have moved.
        """
        return self.batch(WEFT_READ, peer, buffer, handle, blocks, notice)

    def write_blocks(self, Peer peer not None, buffer, handle, blocks, *, notice=None):
        """As read_blocks(), the other way."""
        return self.batch(WEFT_WRITE, peer, buffer, handle, blocks, notice)

    def atomic(self, Peer peer not None, op, operands, handle, uint64_t offset=0, *, compare=None,
               result=None):
        """Applies `op`, such as "sum" or "swap_eq", to each element, in the operands' type.

        `result` gets the previous values. The swaps need it and `compare`, and "read" needs it.
        """
        cdef Hold given = hold(operands, False)
        cdef Hold compared = given if compare is None else hold(compare, False)
        cdef Hold fetched = given if result is None else hold(result, True)
        cdef weft_remote remote = remote_range(handle, offset, given.length)
        cdef weft_request request
        cdef iovec piece

        element = given.element()
        if op not in ATOMICS:
            raise invalid(f"{op!r} is not one of {', '.join(ATOMICS)}")
        if element not in DATATYPES:
            raise invalid(f"the operands' type is not one of {', '.join(DATATYPES)}")
        if not (compared.length == fetched.length == given.length
                and compared.element() == fetched.element() == element):
            raise invalid("`compare` and `result` must have the operands' type and length")
        self.describe(&request, &piece, WEFT_ATOMIC, WEFT_DELIVERY, peer, given)
        request.remote, request.remote_count = &remote, 1
        request.datatype, request.atomic_op = DATATYPES.index(element), ATOMICS.index(op)
        request.compare = NULL if compare is None else compared.start
        request.result = NULL if result is None else fetched.start
        return self.start(fetched, &request, NULL)

    # ---- The endpoint itself ----

    def progress(self):
        """Moves traffic without blocking. Needed only with progress.thread = no."""
        self.turn(0)

    def events(self):
        """Takes the latest failures that no request was left to carry, such as a lost peer's."""
        if self.ep:
            self.turn(0)
        return [self.recent_events.popleft() for _ in range(len(self.recent_events))]

    def counters(self):
        """The counters, under the names that docs/observing.md gives."""
        cdef char *text = NULL
        cdef size_t length = 0
        cdef const weft_stats *stats = weft_ep_stats(self.enter())
        cdef FILE *out = open_memstream(&text, &length)

        if out:
            weft_stats_print_sized(stats, sizeof(weft_stats), out)
            fclose(out)
        self.leave()
        if not text:
            raise MemoryError()
        try:
            return json.loads(text[:length])
        finally:
            free(text)

    def close(self):
        """Sends what is pending for at most peer.drain_timeout, and cancels the rest.

        Raises Error if a send that had succeeded may not arrive. It is closed all the same.
        """
        cdef weft_ep *ep = self.ep
        cdef int status

        while self.closing:
            time.sleep(0.001)
        if not ep:
            return
        self.ep, self.closing = NULL, True
        while self.callers:
            weft_ep_wake(ep)
            with nogil:
                usleep(100)
        with nogil:
            status = weft_ep_close(ep)
        self.closing = False
        try:
            check(status)
        finally:
            self.context.endpoints.discard(self)
            self.library = None
            self.take_completions()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def _fileno(self):
        cdef int fd = weft_ep_fd(self.enter())

        self.leave()
        return fd

    def _progress_and_arm(self):
        """Returns whether the event loop may sleep."""
        cdef int status = 0

        if self.ep:
            self.turn(0)
        if self.ep:
            status = weft_ep_arm(self.enter())
            self.leave()
        return status != WEFT_ERR_AGAIN
