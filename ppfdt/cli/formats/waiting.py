"""Wait until an input has bytes to read, or has ended, without reading any."""

import sys

if sys.platform == "win32":
    import msvcrt
    import time

    import pywintypes
    import win32pipe

    _POLL_SECONDS = 0.001  # on Windows, `select` can wait only for sockets

    def wait_for_input(descriptor: int, seconds: float) -> bool:
        """Tell whether a read would return at once, after waiting so many seconds at most."""
        handle = msvcrt.get_osfhandle(descriptor)
        due = time.perf_counter() + seconds
        while True:
            try:
                _data, n_waiting, _n_left = win32pipe.PeekNamedPipe(handle, 0)
            except pywintypes.error:  # it has ended, or is no pipe. A read will tell which
                return True
            if n_waiting or time.perf_counter() >= due:
                return bool(n_waiting)
            time.sleep(_POLL_SECONDS)

else:
    import select

    def wait_for_input(descriptor: int, seconds: float) -> bool:
        """Tell whether a read would return at once, after waiting so many seconds at most."""
        readable, _, _ = select.select([descriptor], [], [], seconds)
        return bool(readable)
