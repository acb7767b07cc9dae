"""Plain threads over kernels that release the GIL, and locks that survive a fork."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Generic, Self, TypeVar
from weakref import WeakSet

Value = TypeVar("Value")

BACKLOG = 8  # calls that may wait for one worker

# Whatever owns a lock joins this, and has an `after_fork` method.
lock_owners: WeakSet[Any] = WeakSet()


def reset_locks() -> None:
    for owner in lock_owners:
        owner.after_fork()


def after_fork(action: Callable[[], None]) -> None:
    """Have every forked child run an action first."""
    if sys.platform != "win32":  # which cannot fork
        os.register_at_fork(after_in_child=action)


after_fork(reset_locks)


class lazy(Generic[Value]):
    """A cached property without the lock of Python 3.11's, which a fork could leave held."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = self._compute(instance)
        # If two threads have computed it, both get the first one's.
        return vars(instance).setdefault(self._compute.__name__, value)


@contextmanager
def mapper(threads: int) -> Iterator[Callable[..., Iterable[Any]]]:
    """Give a `map` that runs on threads. None outlives the block, so a later fork is safe."""
    if threads < 2:
        yield map
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)


class Workers:
    """Threads that each run the calls of their lanes in order.

    A lane is a sequence of calls that must not overlap, such as one tree's. With one thread, each
    call runs at once, in the caller.
    """

    def __init__(self, threads: int, lanes: int) -> None:
        self.threads = threads  # that may work at a time, the caller's included
        self.count = min(threads, lanes) if threads > 1 else 0  # of worker threads
        self._pools = [ThreadPoolExecutor(1) for _ in range(self.count)]
        self._waiting: list[deque[Future[Any]]] = [deque() for _ in range(self.count)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for pool in self._pools:
            pool.shutdown()
        self.finish()

    def add(self, lane: int, action: Callable[..., None], *arguments: Any) -> None:
        """Run a call after the earlier ones of its lane."""
        if not self.count:
            action(*arguments)
            return
        waiting = self._waiting[lane % self.count]
        if len(waiting) >= BACKLOG:
            waiting.popleft().result()
        waiting.append(self._pools[lane % self.count].submit(action, *arguments))

    def want_help(self) -> bool:
        """Tell whether the caller's thread is spare, and each worker has several calls in hand."""
        if not 0 < self.count < self.threads:
            return False
        return all(len(calls) > 1 and not calls[-2].done() for calls in self._waiting)

    def finish(self) -> None:
        """Wait for every call, and raise the first error that is met."""
        for waiting in self._waiting:
            while waiting:
                waiting.popleft().result()


class TornLock:
    """A stand-in for a lock that another thread held at a fork. Taking it raises an error."""

    def __enter__(self) -> None:
        raise RuntimeError(
            "This process was forked while another thread was training the model, so its copy is "
            "incomplete. Fork between batches, or send the model to the child."
        )

    def __exit__(self, *error: object) -> None: ...

    def locked(self) -> bool:
        return True


class SharedLock:
    """A readers-writer lock. A waiting writer holds back new readers."""

    def __init__(self) -> None:
        self._writer: int | None = None  # its thread
        self.after_fork()
        lock_owners.add(self)

    def after_fork(self) -> None:
        """Start afresh, since the threads that held the locks are gone."""
        is_whole = self._writer in (None, threading.get_ident())
        # A writer holds the gate throughout, and a reader only while it enters.
        self._gate = threading.Lock() if is_whole else TornLock()
        self._reader_left = threading.Condition(threading.Lock())
        self._readers: set[object] = set()

    def write(self, action: Callable[..., Any], *arguments: Any) -> Any:
        """Run `action` with no reader and no other writer, and return its result."""
        with self._gate:
            self._wait_for_readers()
            try:
                self._writer = threading.get_ident()
                return action(*arguments)
            finally:
                self._writer = None

    def read(
        self, is_stale: Callable[[], bool], refresh: Callable[[], Any], action: Callable[[], Any]
    ) -> Any:
        """Run `action` beside other readers, after a `refresh` alone if that is needed."""
        token = object()
        try:
            with self._gate:
                if is_stale():
                    self._wait_for_readers()
                    refresh()
                self._readers.add(token)
            return action()
        finally:
            with self._reader_left:
                self._readers.discard(token)
                self._reader_left.notify()

    def _wait_for_readers(self) -> None:
        if self._readers:
            with self._reader_left:
                self._reader_left.wait_for(lambda: not self._readers)
