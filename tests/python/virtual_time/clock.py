"""Moves the virtual clock of clock.cpp, which must be preloaded."""

import contextlib
import ctypes

_library = ctypes.CDLL(None)


def advance(seconds, preempted=False):
    """As if this thread had worked for that long or, if `preempted`, waited for a core."""
    _library.virtual_clock_advance(ctypes.c_int64(round(seconds * 1e9)), preempted)


def grow_heap(pages):
    """Each new page faults, in 2 µs. With a negative number, each is given back in 0.5 µs."""
    _library.virtual_clock_grow_heap(ctypes.c_int64(pages))


def touch_mapping(pages):
    """As for a large tensor, whose pages fault as fast but are no part of the heap."""
    _library.virtual_clock_touch_mapping(ctypes.c_int64(pages))


def end_time_slice(seconds):
    """The thread waits that long for a core once its CPU time is next read, as it does on Linux."""
    _library.virtual_clock_end_time_slice(ctypes.c_int64(round(seconds * 1e9)))


def taking(seconds, **options):
    """A function, for a module or a hook to call, that takes that long."""
    return lambda *_: advance(seconds, **options)


@contextlib.contextmanager
def slower(factor):
    """As if the machine were slower at the recorder's own code too."""
    _library.virtual_clock_set_reading(ctypes.c_int64(1000 * factor))
    try:
        yield
    finally:
        _library.virtual_clock_set_reading(ctypes.c_int64(1000))


@contextlib.contextmanager
def slow_file_system(seconds):
    """Making room in a file takes that long."""
    _library.virtual_clock_set_allocation(ctypes.c_int64(round(seconds * 1e9)))
    try:
        yield
    finally:
        _library.virtual_clock_set_allocation(ctypes.c_int64(0))


def share_with_children():
    """From now on a forked child has the same clock, where it would have had a copy."""
    _library.virtual_clock_share_with_children()
