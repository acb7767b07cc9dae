"""Stop cleanly on a signal. This is in place before anything slow is imported."""

import resource
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Unwind, so that temporary files go, and exit with 128 + the signal. Never dump core."""
    received = []

    def stop(number: int, _frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    core_limits = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (0, core_limits[1]))  # a dump would hold original rows
    try:
        with handled_by(stop):
            yield
    except BaseException:  # libraries each report an interruption in a type of their own
        if not received:
            raise
        with suppress(OSError):  # the terminal may be gone
            print("error: Interrupted.", file=sys.stderr)
        sys.exit(128 + received[0])
    finally:
        resource.setrlimit(resource.RLIMIT_CORE, core_limits)


@contextmanager
def handled_by(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Pass the signals that ask a command to stop to one handler."""
    ignored = {signal.SIGHUP} if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else ()  # nohup
    previous = {
        number: signal.signal(number, handler) for number in _SIGNALS if number not in ignored
    }
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
