"""Hold back Python's signal handlers, so that Ctrl-C cannot land in the middle of an update."""

from posix.signal cimport sigaction, sigaction_t

from _signal import SIGINT, getsignal, signal, valid_signals

cdef tuple NUMBERS = tuple(valid_signals())


cdef bint runs_handlers():
    """`threading.main_thread` is only the thread that imported it first, so ask `signal` itself."""
    try:
        signal(SIGINT, None)
    except ValueError:  # raised in any other thread, before the arguments are looked at
        return False
    except TypeError:  # None is no handler, so nothing has changed
        return True


cdef int swap_handler(int number, handler) except -1:
    """Change Python's handler, but keep any that compiled code has put in front of it."""
    cdef sigaction_t action
    sigaction(number, NULL, &action)
    signal(number, handler)
    return sigaction(number, &action, NULL)


cdef class HeldSignals:
    """Within the block, handlers run only at `deliver`. Those still waiting run at its end."""

    cdef dict handlers
    cdef list waiting

    def __enter__(self):
        self.handlers, self.waiting = {}, []
        try:
            for number in NUMBERS if runs_handlers() else ():
                if callable(handler := getsignal(number)):
                    self.handlers[number] = handler
                    swap_handler(number, self.hold)
        except BaseException:
            self.release()
            raise
        return self

    def __exit__(self, *_error):
        self.release()
        self.deliver()

    def hold(self, *call):
        self.waiting.append(call)

    def deliver(self):
        while self.waiting:
            number, frame = self.waiting.pop(0)
            self.handlers[number](number, frame)

    cdef release(self):
        try:
            for number, handler in self.handlers.items():
                if getsignal(number) == self.hold:  # a handler may have installed another
                    swap_handler(number, handler)
        except BaseException:  # from a handler that was already back in place
            self.release()
            raise
