"""Plain threads over kernels that release the GIL, and a lock that lets scorers share a model."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Self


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


class Backlog:
    """Runs calls in order on one other thread. All are finished by the end of the block."""

    def __init__(self, longest: int) -> None:
        self._longest, self._pool = longest, ThreadPoolExecutor(1)
        self._waiting: deque[Future[Any]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown()
        self.finish()

    def add(self, action: Callable[..., Any], *arguments: Any) -> None:
        if len(self._waiting) >= self._longest:
            self._waiting.popleft().result()
        self._waiting.append(self._pool.submit(action, *arguments))

    def is_busy(self) -> bool:
        """Tell whether the other thread has several calls in hand."""
        return len(self._waiting) > 2 and not self._waiting[-3].done()

    def finish(self) -> None:
        while self._waiting:
            self._waiting.popleft().result()


class SharedLock:
    """Many readers or one writer. A waiting writer holds back new readers."""

    def __init__(self) -> None:
        self._gate = threading.Lock()
        self._change = threading.Condition(threading.Lock())
        self._readers: set[object] = set()

    def write(self, action: Callable[..., Any], *arguments: Any) -> Any:
        with self._gate:
            self._wait_for_readers()
            return action(*arguments)

    def read(
        self, is_stale: Callable[[], bool], refresh: Callable[[], None], action: Callable[[], Any]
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
            with self._change:
                self._readers.discard(token)
                self._change.notify()

    def _wait_for_readers(self) -> None:
        if self._readers:
            with self._change:
                self._change.wait_for(lambda: not self._readers)
