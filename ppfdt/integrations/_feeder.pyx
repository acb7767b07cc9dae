"""Carry single rows from dicts to a model, without NumPy's cost per call."""

from cpython.dict cimport PyDict_GetItemWithError
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.object cimport PyObject
from libc.math cimport NAN, isinf
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from threading import Lock

import numpy as np

from ppfdt._kernels.threads import TornLock, lock_owners
from ppfdt._scoring.leaves import add_probabilities, find_indices
from ppfdt._tree.learn import learn

cdef Py_ssize_t QUEUE_VALUES = 1 << 14
cdef tuple NUMBERS = (int, np.integer, np.floating)


cdef class Feeder:
    """Queues the rows to learn until a prediction needs them, and takes one call at a time.

    It handles only what is familiar. A subclass supplies `admit` and `plain` for other rows,
    `drain` to learn the queue, and `current_predictor`.
    """

    cdef object mutex
    cdef tuple keys, codes, classes
    cdef dict class_codes
    cdef public bint skips_unknown_keys
    cdef public Py_ssize_t queued
    cdef readonly object queue, queue_labels, queue_weights
    cdef double[:, ::1] rows
    cdef int32_t[::1] labels
    cdef double[::1] weights
    cdef double[:, ::1] latest
    cdef int32_t[::1] latest_label
    cdef double[:, ::1] query
    cdef int32_t[::1] answer
    cdef double[:, ::1] shares
    cdef object query_array, answer_array
    # Cython takes its own views as arguments several times as fast as it takes arrays.
    cdef object latest_view, latest_label_view, query_view, answer_view, shares_view
    cdef readonly object grower  # only while rows may go straight to it
    cdef object tree, bounds  # its predictor's
    cdef Py_ssize_t allowance  # rows that it may yet learn
    cdef bint provisional  # if so, what it learns stays queued for the real engine
    cdef Py_ssize_t kept  # such rows

    def __cinit__(self):
        self.mutex = Lock()
        lock_owners.add(self)

    def after_fork(self):
        if self.mutex.locked():
            self.mutex = TornLock()

    def describe(self, tuple keys, tuple codes, tuple classes):
        """Set the columns, and empty the queue. A column with codes takes no other value."""
        cdef Py_ssize_t width = len(keys), room = max(1, QUEUE_VALUES // width)
        self.rows = self.queue = np.empty((room, width))
        self.labels = self.queue_labels = np.empty(room, np.int32)
        self.weights = self.queue_weights = np.empty(room)
        self.query = self.query_array = np.empty((1, width))
        self.answer = self.answer_array = np.empty(1, np.int32)
        self.shares = np.empty((1, len(classes)))
        self.latest, self.latest_label = np.empty((1, width)), np.empty(1, np.int32)
        self.latest_view, self.latest_label_view = self.latest[:1], self.latest_label[:1]
        self.query_view, self.answer_view = self.query[:1], self.answer[:1]
        self.shares_view = self.shares[:1]
        self.keys, self.codes, self.classes, self.queued = keys, codes, classes, 0
        self.class_codes = {label: code for code, label in enumerate(classes)}
        self.disconnect()

    def connect(self, grower, predictor, Py_ssize_t allowance, bint provisional):
        self.grower, self.tree, self.bounds = grower, predictor.trees[0], predictor.bounds
        self.allowance, self.provisional, self.kept = allowance, provisional, 0

    def disconnect(self):
        self.grower = self.tree = None

    def alone(self, action, *arguments):
        """Call `action` while no other thread uses the model."""
        with self.mutex:
            return action(*arguments)

    def learn(self, x, y, double weight):
        with self.mutex:
            self.push(x, y, weight)

    def predict(self, x, bint noisy):
        with self.mutex:
            if not self.classes:
                return None
            predictor = self.prepare(x)
            if self.tree is None:
                predictor.classes(self.query_array, noisy, self.answer_array)
            else:
                find_indices(self.tree, self.query_view, self.bounds, noisy,
                             False, self.answer_view)
            return self.classes[self.answer[0]]

    def predict_proba(self, x, bint noisy):
        cdef Py_ssize_t k
        with self.mutex:
            if not self.classes:
                return {}
            predictor = self.prepare(x)
            if self.tree is None:
                return dict(zip(self.classes,
                                predictor.probabilities(self.query_array, noisy)[0].tolist()))
            self.shares[:, :] = 0
            add_probabilities(self.tree, self.query_view, self.bounds, noisy,
                              self.shares_view)
            return {self.classes[k]: self.shares[0, k] for k in range(len(self.classes))}

    cpdef push(self, x, y, double weight):
        """Queue a row. The caller holds the mutex."""
        if not weight:
            return
        if self.classes and self.queued == self.rows.shape[0]:
            self.drain()
        code = self.class_codes.get(y) if self.classes else None
        if code is None or not self.read(x, &self.rows[self.queued, 0], self.skips_unknown_keys):
            x = self.admit(x, y)
            code = self.class_codes[y]
            self.read(x, &self.rows[self.queued, 0], True)
        self.labels[self.queued], self.weights[self.queued] = code, weight
        self.queued += 1

    cdef prepare(self, x):
        """Put the row in `query`, and learn the queue. Gives a predictor unless `tree` is set."""
        if not self.read(x, &self.query[0, 0], True):
            self.read(self.plain(x), &self.query[0, 0], True)
        if self.tree is None or self.queued - self.kept > min(self.allowance, 1):
            return self.current_predictor()
        if self.queued > self.kept:
            if self.weights[self.kept] != 1:
                return self.current_predictor()
            memcpy(&self.latest[0, 0], &self.rows[self.kept, 0], self.rows.strides[0])
            self.latest_label[0], before = self.labels[self.kept], self.grower.tree.clock
            try:
                learn(self.grower, self.latest_view, self.latest_label_view)
            finally:
                self.tree = self.grower.freeze()
                if self.tree.clock != before:
                    self.allowance -= 1
                    self.kept += self.provisional
                    self.queued = self.kept

    cdef bint read(self, x, double* out, bint skip_unknown_keys) except -1:
        """Encode a row. False if anything in it is unfamiliar."""
        cdef Py_ssize_t j, found = 0
        cdef PyObject* entry
        if type(x) is not dict:
            return False
        for j in range(len(self.keys)):
            entry = PyDict_GetItemWithError(x, self.keys[j])
            found += entry != NULL
            value, codes = None if entry == NULL else <object>entry, self.codes[j]
            if codes is not None:
                code = (<dict>codes).get(value) if type(value).__hash__ is not None else None
                if code is None and value is not None:
                    return False
                out[j] = NAN if code is None else <double>code
            elif isinstance(value, float):
                out[j] = PyFloat_AS_DOUBLE(value)
            elif value is None:
                out[j] = NAN
            elif isinstance(value, NUMBERS):
                out[j] = value
            else:
                return False
            if isinf(out[j]):
                return False
        return skip_unknown_keys or found == len(<dict>x)
