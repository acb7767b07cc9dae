"""A stand-in for the `ppfdt` command, which saves the two seconds that its imports take.

A server imports the dependencies once, and forks for each command. The fork has the caller's
arguments, folder, environment and open files, and runs the real `python -m ppfdt`. The caller
passes signals on, and ends as the fork ended. tests/cli/test_process.py covers a cold start.
"""

import gc
import marshal
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from importlib import import_module
from runpy import run_module

# None of ppfdt's own modules: some look at the terminal or the environment when imported.
SLOW = "duckdb pandas pyarrow.csv pyarrow.parquet rich.progress sklearn.metrics typer"
SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
FILES = 64  # the shell numbers those of `<(...)` down from 63


def is_inherited(file):
    try:
        return os.get_inheritable(file)
    except OSError:
        return False


def call(address, *arguments):
    files = list(filter(is_inherited, range(FILES)))
    server = socket.socket(socket.AF_UNIX)
    server.connect(address)
    socket.send_fds(server, [b"."], files)
    server.sendall(marshal.dumps((files, arguments, os.getcwd(), dict(os.environ))))
    for file in files:  # or the other end of a pipe would not see the command close it
        os.close(file)
    for number in SIGNALS:
        signal.signal(number, lambda number, _: server.send(bytes([number])))
    status = marshal.load(server.makefile("rb"))
    if status < 0:
        for number in (*SIGNALS, signal.SIGPIPE):
            signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(-status)
    os._exit(status)


def serve(listening):
    listener = socket.socket(fileno=int(listening))
    for name in SLOW.split():
        import_module(name)
    gc.freeze()  # or each fork would copy all of memory to collect it
    while True:
        caller = listener.accept()[0]
        if not os.fork():
            listener.close()
            return attend(caller)
        caller.close()


def attend(caller):
    received, messages = socket.recv_fds(caller, 1, FILES)[1], caller.makefile("rb")
    files, arguments, folder, environment = marshal.load(messages)
    if command := os.fork():
        for file in received:
            os.close(file)
        threading.Thread(target=pass_signals, args=(messages, command)).start()
        try:
            caller.send(marshal.dumps(os.waitstatus_to_exitcode(os.waitpid(command, 0)[1])))
        finally:
            os._exit(0)
    messages.close()
    caller.close()
    for file in received:  # out of the way first, since their numbers may be among the wanted
        os.dup2(file, FILES + file)
        os.close(file)
    for file, wanted in zip(received, files, strict=True):
        os.dup2(FILES + file, wanted)
        os.close(FILES + file)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = arguments
    run_module("ppfdt", run_name="__main__", alter_sys=True)


def pass_signals(messages, command):
    with suppress(ProcessLookupError):
        while number := messages.read(1):
            os.kill(command, number[0])
        os.kill(command, signal.SIGKILL)  # as the caller was


if __name__ == "__main__":
    {"call": call, "serve": serve}[sys.argv[1]](*sys.argv[2:])
