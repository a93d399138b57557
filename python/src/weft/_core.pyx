# cython: language_level=3, nonecheck=True, auto_pickle=False, embedsignature=True
"""The binding itself.

Weft never calls Python, so no lock of its own waits for the GIL. A context, and through it its
endpoints, regions and pending requests, stays referenced until it is closed: the garbage collector
never frees what Weft or a peer may still touch.
"""

cimport cython
from cpython.buffer cimport (
    PyBUF_ANY_CONTIGUOUS, PyBUF_FORMAT, PyBUF_WRITABLE, PyBuffer_FillInfo, PyBuffer_Release,
    PyObject_CheckBuffer, PyObject_GetBuffer)
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.math cimport INFINITY, ceil, isnan
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdio cimport FILE, fclose
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset, strchr
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec
from posix.unistd cimport usleep

import atexit
import collections
import contextlib
import itertools
import json
import os
import re
import time

from ._values import RegionHandle, Verdict, make_error

include "c.pxi"

__version__ = weft_version().decode()

cdef failure(int status, const char *text):
    return make_error(weft_status_name(status).decode(),
                      (text if text else weft_status_name(status)).decode(errors="replace"))

cdef int check(int status) except -1:
    if status < 0:
        raise failure(status, weft_last_error())
    return 0

cdef invalid(text):
    return make_error("invalid", text)

include "buffer.pxi"
include "context.pxi"
include "request.pxi"
include "endpoint.pxi"
