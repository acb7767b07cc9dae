"""Ctrl-C, and a fork, in the middle of training."""

import gc
import os
import pickle
import signal
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest
from sklearn.base import clone
from support import on_unix, waveform

from ppfdt import PPFDTClassifier, PPFDTForestClassifier
from ppfdt._kernels.signals import HeldSignals
from ppfdt._learning import engine

pytestmark = pytest.mark.usefixtures("brief_fits")

NOISE, X, W, Y = waveform(40_000)
Y = (Y + (np.arange(len(Y)) > 20_000)) % 3
SMALL = {"max_memory_mb": 3, "random_state": 0}  # a short warm-up
MODELS = {
    "default": PPFDTClassifier(NOISE, **SMALL),
    "two threads": PPFDTClassifier(NOISE, n_jobs=2, **SMALL),
    "drift": PPFDTClassifier(NOISE, adapt_to_drift=True, **SMALL),
    "plain drift": PPFDTClassifier(adapt_to_drift=True, **SMALL),
    "plain at its cap": PPFDTClassifier(max_memory_mb=0.2, random_state=0),
    "paper": PPFDTClassifier.paper(NOISE, **SMALL),
    "forest": PPFDTForestClassifier(NOISE, 3, **SMALL),
    "plain forest": PPFDTForestClassifier(None, 3, n_jobs=2, **SMALL),
    "forest with drift": PPFDTForestClassifier(NOISE, 3, adapt_to_drift=True, n_jobs=2, **SMALL),
}


@contextmanager
def interrupt_after(seconds):
    """Run Python's handler for Ctrl-C, once, wherever the program then is."""
    if sys.platform == "win32":  # which has no alarms
        timer = threading.Timer(seconds, signal.raise_signal, [signal.SIGINT])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
        return
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


# Python drops an interrupt that lands in a weak reference's callback, as when a thread is freed.
@pytest.mark.filterwarnings("ignore:Exception ignored.*WeakSet")
@pytest.mark.parametrize("name", MODELS)
def test_going_on_after_ctrl_c_gives_the_model_of_an_unbroken_run(name):
    began = time.perf_counter()
    whole = clone(MODELS[name]).partial_fit(W, Y, [0, 1, 2])
    seconds = time.perf_counter() - began
    random = np.random.default_rng(0)
    stops = []
    model = clone(MODELS[name]).partial_fit(W[:10], Y[:10], [0, 1, 2])
    gc.collect()
    while model.n_samples_seen_ < len(Y):
        seen = model.n_samples_seen_
        stops.append(seen)
        try:  # the wait grows, so that in the end the start has time to finish
            with interrupt_after(seconds * random.uniform(0.005, 0.02) * len(stops)):
                model.partial_fit(W[seen:], Y[seen:])
        except KeyboardInterrupt:
            pass
    assert len(stops) > 1
    assert pickle.dumps(model) == pickle.dumps(whole)


def test_a_held_signal_is_delivered_once_and_its_handler_is_put_back():
    calls = []

    def handler(number, _):
        calls.append(number)

    before = signal.signal(signal.SIGTERM, handler)
    try:
        with HeldSignals() as signals:
            signal.raise_signal(signal.SIGTERM)
            assert not calls
            signals.deliver()
            signal.raise_signal(signal.SIGTERM)
            assert calls == [signal.SIGTERM]
        assert calls == [signal.SIGTERM] * 2
    finally:
        assert signal.signal(signal.SIGTERM, before) is handler


def in_a_child(action):
    """Give the exit status of a forked child: 0, 3 for RuntimeError, or a signal's if it hung."""
    child = os.fork()
    if not child:
        status = 1
        try:
            signal.alarm(30)
            action()
            status = 0
        except RuntimeError as error:
            status = 3 if "forked while" in str(error) else 1
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@on_unix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", ["default", "plain forest"])
def test_a_child_forked_during_training_does_not_hang(name, monkeypatch):
    model = clone(MODELS[name]).fit(W[:8000], Y[:8000])
    inside = threading.Event()
    go_on = threading.Event()
    learn = engine.learn

    def pause(*arguments):
        inside.set()
        go_on.wait(60)
        return learn(*arguments)

    for module in ("engine", "trees"):  # a single tree, and a forest
        monkeypatch.setattr(f"ppfdt._learning.{module}.learn", pause)
    trainer = threading.Thread(target=model.partial_fit, args=(W, Y))
    trainer.start()
    try:
        assert inside.wait(60)
        monkeypatch.undo()
        assert in_a_child(lambda: model.predict(X[:5])) == 3
        assert in_a_child(lambda: model.partial_fit(W[:5], Y[:5])) == 3
        assert in_a_child(lambda: model.fit(W[:3000], Y[:3000]).predict(X[:5])) == 0
    finally:
        go_on.set()
        trainer.join()
    assert in_a_child(lambda: model.partial_fit(W, Y).predict(X[:5])) == 0


def test_signals_are_left_alone_in_a_thread_that_passes_for_the_main_one(monkeypatch):
    """As it does for `threading`, if a host's worker was the first to import that."""
    monkeypatch.setattr(threading.main_thread(), "_ident", None)
    handlers = []

    def work():
        threading.main_thread()._ident = threading.get_ident()
        with HeldSignals():
            handlers.append(signal.getsignal(signal.SIGINT))

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    with HeldSignals() as held:  # and they are still held in the true one
        assert signal.getsignal(signal.SIGINT) == held.hold
    assert handlers == [signal.getsignal(signal.SIGINT)]
