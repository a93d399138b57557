# Contexts, and the memory that belongs to them.

cdef set open_contexts = set()

KINDS = {"send": WEFT_SEND, "write": WEFT_WRITE, "read": WEFT_READ, "atomic": WEFT_ATOMIC}


@cython.final
@cython.internal
@cython.no_gc
cdef class Library:
    """The C context. It outlives its Context while any Memory does."""

    cdef weft_context *context

    def __dealloc__(self):
        weft_context_close(self.context)

    cdef int configure(self, settings, config_file) except -1:
        cdef weft_context_attr attr
        cdef const char **listed
        cdef int status

        lines = [c_text(f"{key}={spell(value)}") for key, value in dict(settings or {}).items()]
        path = None if config_file is None else c_text(os.fsdecode(config_file))
        memset(&attr, 0, sizeof(attr))
        attr.size = sizeof(attr)
        if path is not None:
            attr.config_file = path
        attr.settings = listed = <const char **>calloc(len(lines) + 1, sizeof(char *))
        if not listed:
            raise MemoryError()
        for index, line in enumerate(lines):
            listed[index] = line
        with nogil:
            if self.context:
                status = weft_context_reconfigure(self.context, &attr)
            else:
                status = weft_context_open(&attr, &self.context)
        free(listed)
        return check(status)


cdef bytes c_text(text):
    if "\0" in text:
        raise invalid("a setting or a name holds a NUL character")
    return os.fsencode(text)


cdef spell(value):
    return ("yes" if value else "no") if isinstance(value, bool) else value


cdef void add_verdict(void *verdicts, const weft_verdict *verdict) with gil:
    (<list>verdicts).append(Verdict(verdict.route.decode(),
                                    ("chosen", "fallback", "lost")[verdict.outcome],
                                    verdict.reason.decode() if verdict.reason else None))


@cython.final
cdef class Context:
    """A configuration with its devices. It stays open until close(), or the program's end.

    `settings` maps names such as "weft.hardware" to values, and overrides every other source.
    """

    cdef Library library
    cdef set endpoints, regions

    def __cinit__(self, settings=None, *, config_file=None):
        cdef Library library = Library.__new__(Library)

        self.endpoints, self.regions = set(), set()
        library.configure(settings, config_file)
        self.library = library
        open_contexts.add(self)

    cdef Library opened(self):
        if self.library is None:
            raise invalid("the context is closed, or was opened before a fork")
        return self.library

    def endpoint(self):
        """Opens an endpoint, which any thread may use."""
        return Endpoint(self)

    def region(self, buffer, *, writable=False):
        """Lets the peers that get its handle read the buffer, and write it if `writable`."""
        return Region(self, buffer, writable=writable)

    def alloc(self, size_t length):
        """Zeroed memory that peers on this host can map, which makes transfers one plain copy."""
        return memoryview(Memory(self, length))

    def settings(self):
        """Every setting in force, by name."""
        cdef Library library = self.opened()
        cdef const weft_config *config = weft_context_config(library.context)
        cdef const weft_setting *setting

        found = {}
        for index in itertools.count():
            setting = weft_config_setting(config, index)
            if not setting:
                return found
            found[setting.name.decode()] = os.fsdecode(<bytes>setting.text)

    def reconfigure(self, settings=None, *, config_file=None):
        """Applies the protocols and routes of a whole new configuration. Nothing else may differ."""
        self.opened().configure(settings, config_file)

    def explain(self, kind, uint64_t length, hardware):
        """How a "send", "write", "read" or "atomic" would be routed, the chosen route first."""
        cdef Library library = self.opened()
        cdef weft_question question
        cdef weft_device device
        cdef uint64_t same_up_to
        cdef int status

        if kind not in KINDS:
            raise invalid(f"{kind!r} is not one of {', '.join(KINDS)}")
        name = c_text(hardware)
        memset(&question, 0, sizeof(question))
        memset(&device, 0, sizeof(device))
        question.size, question.kind, question.length = sizeof(question), KINDS[kind], length
        question.config, question.hardware = weft_context_config(library.context), name
        # Hardware that cannot open here is explained by what its module declares.
        status = weft_config_probe(question.config, question.hardware, &device, NULL, NULL)
        if not device.mtu:
            check(status)
        question.capabilities = question.peer_capabilities = device.capabilities
        question.mtu = device.mtu
        verdicts = []
        check(weft_explain(&question, add_verdict, <void *>verdicts, &same_up_to))
        return verdicts

    def close(self):
        """Closes its endpoints and regions too."""
        self.library = None
        with contextlib.ExitStack() as closing:
            for part in list(self.regions) + list(self.endpoints):  # closed from the last
                closing.callback(part.close)
        open_contexts.discard(self)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()


@cython.final
@cython.internal
@cython.no_gc
cdef class Memory:
    """What lies under the view that Context.alloc() returns."""

    cdef Library library
    cdef void *start
    cdef size_t length

    def __cinit__(self, Context context not None, size_t length):
        self.library, self.length = context.opened(), length
        check(weft_buffer_alloc(self.library.context, length, &self.start))

    def __dealloc__(self):
        if self.start:
            weft_buffer_free(self.library.context, self.start)

    def __getbuffer__(self, Py_buffer *view, int flags):
        PyBuffer_FillInfo(view, self, self.start, self.length, False, flags)


@cython.final
cdef class Region:
    """Memory that peers may reach. It holds its buffer until close(), or the context's."""

    cdef Context context
    cdef Library library
    cdef weft_region *region
    cdef Hold held
    cdef readonly object handle

    def __cinit__(self, Context context not None, buffer, *, bint writable=False):
        self.context, self.held = context, hold(buffer, writable)
        self.library = context.opened()
        check(weft_region_open(self.library.context, self.held.start, self.held.length,
                               WEFT_REMOTE_READABLE | (WEFT_REMOTE_WRITABLE if writable else 0),
                               &self.region))
        context.regions.add(self)
        self.handle = RegionHandle(<size_t>self.held.start, self.held.length,
                                   weft_region_key(self.region))

    def close(self):
        """Returns once no peer can touch the memory."""
        cdef int status

        while self.region:
            status = weft_region_close(self.region)
            if status != WEFT_ERR_AGAIN:
                check(status)
                self.region = NULL
                break
            for endpoint in list(self.context.endpoints):
                if (<Endpoint>endpoint).ep:
                    (<Endpoint>endpoint).turn(0)
            time.sleep(0.0001)
        self.context.regions.discard(self)
        self.held = self.library = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()


def _close_all():
    with contextlib.ExitStack() as closing:
        for context in list(open_contexts):
            closing.callback(context.close)


def _disown_all():
    """A forked child shares its parent's sockets and rings, so it must leave them alone."""
    cdef Context context

    for context in open_contexts:
        for endpoint in context.endpoints:
            (<Endpoint>endpoint).ep = NULL
            (<Endpoint>endpoint).closing = False
        for region in context.regions:
            (<Region>region).region = NULL
        Py_INCREF(context.library)
        context.library = None


atexit.register(_close_all)
os.register_at_fork(after_in_child=_disown_all)
