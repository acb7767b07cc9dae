"""A guard that holds back signal handlers, so that Ctrl-C cannot land within an update."""

# These are the C functions behind `signal`. Its wrappers look each result up in an enum, which
# takes longer than learning a small batch, and a handler could raise within their Python code.
from _signal import SIGINT, getsignal, signal, valid_signals


cdef extern from "signals.h":
    ctypedef struct Action:
        pass

    void get_action(int number, Action* action)
    void set_action(int number, const Action* action)


cdef tuple SIGNALS = tuple(valid_signals())


cdef bint runs_handlers():
    """Tell whether this is the thread in which Python runs signal handlers.

    `threading.main_thread` is only the thread that imported it first, so ask `signal` itself.
    """
    try:
        signal(SIGINT, None)
    except ValueError:  # raised in any other thread, before the arguments are looked at
        return False
    except TypeError:  # None is no handler, so nothing has changed
        return True


cdef int swap_handler(int number, handler) except -1:
    """Change Python's handler, but keep any that compiled code has put in front of it."""
    cdef Action action
    get_action(number, &action)
    signal(number, handler)
    set_action(number, &action)
    return 0


cdef class HeldSignals:
    """A context in which handlers run only at `deliver`. Those still waiting run at its end."""

    cdef dict handlers  # the real ones, by signal number
    cdef list waiting  # (signal number, frame), in order of arrival

    def __enter__(self):
        self.handlers = {}
        self.waiting = []
        try:
            if runs_handlers():
                for number in SIGNALS:
                    handler = getsignal(number)
                    if callable(handler):
                        self.handlers[number] = handler
                        swap_handler(number, self.hold)
        except BaseException:
            self.release()
            raise
        return self

    def __exit__(self, *_error):
        self.release()
        self.deliver()

    def hold(self, number, frame):
        """Stand in for a handler, and note its signal."""
        self.waiting.append((number, frame))

    def deliver(self):
        """Run the handlers of the signals that have arrived."""
        while self.waiting:
            number, frame = self.waiting.pop(0)
            self.handlers[number](number, frame)

    cdef release(self):
        """Put the real handlers back."""
        try:
            for number, handler in self.handlers.items():
                if getsignal(number) == self.hold:  # a handler may have installed another
                    swap_handler(number, handler)
        except BaseException:  # from a handler that was already back in place
            self.release()
            raise
