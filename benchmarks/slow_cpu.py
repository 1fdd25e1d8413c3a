"""Runs `lensfr` as on a CPU that is LENSFR_SLOW times slower, from when it receives SIGUSR1.

Before a thread reads the clock, waits, notifies another thread or writes to a device, it sleeps for
LENSFR_SLOW - 1 times the CPU time that it has used since its last such sleep. That covers
computation in every library. Threads still run in parallel, as on a Pi's four cores, and waiting
for the GIL is not scaled. The heap is pre-faulted, because a page fault can be slower in a virtual
machine than on a Pi.
"""

import ctypes
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

_MIN_WORK_SECONDS = 50e-6  # less CPU time than this accumulates until a later call
# glibc's mallopt parameters.
_M_ARENA_MAX = -8
_M_MMAP_MAX = -4
_M_TRIM_THRESHOLD = -1
_sleep = time.sleep
_thread_state = threading.local()
_existing_thread_ids = set()


def _call_after_delay(function: Callable, *arguments: object, **keywords: object) -> object:
    if _existing_thread_ids:
        # CPU time that a thread used before SIGUSR1 is not scaled.
        initial_time = time.thread_time() if threading.get_ident() in _existing_thread_ids else 0.0
        work_seconds = time.thread_time() - vars(_thread_state).setdefault(
            "scaled_until", initial_time
        )
        if work_seconds > _MIN_WORK_SECONDS:
            _sleep(work_seconds * (float(os.environ["LENSFR_SLOW"]) - 1))
            _thread_state.scaled_until = time.thread_time()
    return function(*arguments, **keywords)


def _wrap_method(function: Callable) -> Callable:
    return lambda *arguments, **keywords: _call_after_delay(function, *arguments, **keywords)


if __name__ == "__main__":
    for module, name in ((time, "monotonic"), (time, "sleep"), (os, "write")):
        # pyserial keeps the clock in a class, where a plain partial would become a method.
        setattr(module, name, staticmethod(partial(_call_after_delay, getattr(module, name))))
    for patched_class, name in (
        *((threading.Condition, name) for name in ("__enter__", "wait", "notify")),
        (ThreadPoolExecutor, "submit"),
    ):
        setattr(patched_class, name, _wrap_method(getattr(patched_class, name)))
    os.cpu_count = lambda: 4
    for parameter, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, 1 << 30)):
        ctypes.CDLL(None).mallopt(parameter, value)
    bytearray(b"x") * (600 << 20)  # pre-fault 600 MB
    signal.signal(
        signal.SIGUSR1,
        lambda *_: _existing_thread_ids.update(thread.ident for thread in threading.enumerate()),
    )
    from lensfr.device.cli.main import main

    main()
