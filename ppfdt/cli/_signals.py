"""Stop cleanly on a signal. This is in place before anything slow is imported."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress

if sys.platform == "win32":
    _SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)
    _without_core_dumps = nullcontext
else:
    import resource

    _SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)

    @contextmanager
    def _without_core_dumps() -> Iterator[None]:
        """A dump would hold original rows."""
        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_CORE)
        resource.setrlimit(resource.RLIMIT_CORE, (0, hard_limit))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_CORE, (soft_limit, hard_limit))


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Unwind, so that temporary files go, and exit with 128 + the signal. Never dump core."""
    received = []

    def stop(number: int, _frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    try:
        with _without_core_dumps(), handled_by(stop):
            yield
    except BaseException:  # libraries each report an interruption in a type of their own
        if not received:
            raise
        with suppress(OSError):  # the terminal may be gone
            print("error: Interrupted.", file=sys.stderr)
        sys.exit(128 + received[0])


@contextmanager
def handled_by(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Pass the signals that ask a command to stop to one handler."""
    previous = {}
    for number in _SIGNALS:
        is_nohup = number.name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN
        if not is_nohup:
            previous[number] = signal.signal(number, handler)
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
