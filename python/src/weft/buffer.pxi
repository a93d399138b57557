# Holding on to the program's memory, through the buffer protocol or DLPack.

# The start of DLPack's DLManagedTensor.
cdef struct Tensor:
    void *data
    int32_t device_type
    int32_t device_id
    int32_t ndim
    uint8_t code
    uint8_t bits
    uint16_t lanes
    int64_t *shape
    int64_t *strides
    uint64_t byte_offset

# DLPack's device types for ordinary memory, and for what CUDA and ROCm have pinned.
HOST_DEVICES = (1, 3, 11)
TENSOR_FAMILIES = {0: "int", 1: "uint", 2: "float", 5: "complex"}
FORMAT_FAMILIES = {**dict.fromkeys("bhilqn", "int"), **dict.fromkeys("BHILQN", "uint"),
                   "f": "float", "d": "float", "Zf": "complex", "Zd": "complex"}


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(16)
cdef class Hold:
    """Keeps contiguous memory in place for as long as it lives."""

    cdef void *start
    cdef size_t length
    cdef Py_buffer view
    cdef object capsule  # left unconsumed, so its own destructor frees the tensor
    cdef Tensor *tensor

    def __dealloc__(self):
        PyBuffer_Release(&self.view)

    cdef int take_buffer(self, source, bint writable) except -1:
        PyObject_GetBuffer(source, &self.view,
                           PyBUF_ANY_CONTIGUOUS | PyBUF_FORMAT | (PyBUF_WRITABLE if writable else 0))
        self.start, self.length = self.view.buf, self.view.len
        # Names of fields stand between colons.
        if (self.view.format and strchr(self.view.format, c"O")
                and b"O" in re.sub(rb":[^:]*:", b"", <bytes>self.view.format)):
            raise TypeError("a buffer of Python objects holds pointers, which cannot travel")
        return 0

    cdef int take_tensor(self, source) except -1:
        cdef int64_t count = 1
        cdef bint contiguous = True
        cdef int axis

        self.capsule = source.__dlpack__()
        self.tensor = <Tensor *>PyCapsule_GetPointer(self.capsule, "dltensor")
        require_host(self.tensor.device_type)
        for axis in reversed(range(self.tensor.ndim)):
            if self.tensor.strides and self.tensor.shape[axis] != 1:
                contiguous &= self.tensor.strides[axis] == count
            count *= self.tensor.shape[axis]
        if count and not contiguous:
            raise BufferError("the tensor is not contiguous")
        self.start = <char *>self.tensor.data + self.tensor.byte_offset
        self.length = count * self.tensor.bits * self.tensor.lanes // 8
        return 0

    cdef element(self):
        """The name of the elements' type, such as "int64"."""
        if self.tensor:
            return f"{TENSOR_FAMILIES.get(self.tensor.code)}{self.tensor.bits}"
        code = self.view.format.decode().lstrip("@=<") if self.view.format else "B"
        return f"{FORMAT_FAMILIES.get(code)}{8 * self.view.itemsize}"


cdef require_host(device_type):
    if device_type not in HOST_DEVICES:
        raise BufferError(f"the tensor is on a GPU or another device (DLPack type {device_type}), "
                          "and Weft reaches only host memory: copy it to the CPU first")


cdef Hold hold(source, bint writable):
    cdef Hold held = Hold.__new__(Hold)

    if PyObject_CheckBuffer(source):
        try:
            held.take_buffer(source, writable)
        except (BufferError, TypeError, ValueError):
            if hasattr(source, "__dlpack_device__"):
                require_host(int(source.__dlpack_device__()[0]))
            raise
    elif hasattr(source, "__dlpack__"):
        require_host(int(source.__dlpack_device__()[0]))
        held.take_tensor(source)
    else:
        raise TypeError(f"a {type(source).__name__} is neither a buffer nor a DLPack tensor")
    return held


cdef bytes pack_blocks(blocks):
    """A private copy, since another thread could change the list while Weft checks it."""
    if PyObject_CheckBuffer(blocks):
        view = memoryview(blocks)
        if view.shape[1:] != (3,) or view.itemsize != 8 or view.format.lstrip("@=<") not in "lLqQ":
            raise invalid("an array of blocks has 64-bit integers in the shape (count, 3)")
        return view.tobytes()

    cdef tuple listed = tuple(blocks)
    cdef weft_block *block
    packed = bytearray(len(listed) * sizeof(weft_block))
    block = <weft_block *><char *>packed
    for block.local, block.remote, block.length in listed:
        block += 1
    return bytes(packed)
