"""Carry single rows from dicts to a model, without NumPy's cost per call."""

from cpython.dict cimport PyDict_GetItemWithError
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.object cimport PyObject
from libc.math cimport NAN, isinf
from libc.stdint cimport int32_t

from ppfdt._kernels.support cimport POSSIBLE, Support
from ppfdt._learning.row_learner cimport RowLearner

from threading import Lock

import numpy as np

from ppfdt._kernels.threads import TornLock, lock_owners

cdef Py_ssize_t QUEUE_VALUES = 1 << 14
cdef tuple NUMBERS = (int, np.integer, np.floating)


cdef class Feeder:
    """A queue of rows to learn, which waits until it is full or a prediction needs them.

    It takes one call at a time, and handles only familiar rows: dicts whose keys, categories and
    class it knows. A subclass supplies `admit` and `encoded` for other rows, `drain` to learn the
    queue, `current_predictor` and `is_sampled_report`.
    """

    cdef object mutex
    cdef tuple keys  # [column]
    cdef tuple codes  # [column]: a dict from category to code, or None for numbers
    cdef tuple classes  # [class code]
    cdef dict class_codes
    cdef public bint skips_unknown_keys
    cdef public Support support  # of the noise, or None if any row can be a report
    cdef public bint is_sampled
    cdef public str refusal  # of every further row, once the stream has proved unlike its noise
    cdef public Py_ssize_t queued  # the number of rows in the queue
    # The queue as arrays, [row][column], [row] and [row], and as views of the same memory.
    cdef readonly object queue, queue_labels, queue_weights
    cdef double[:, ::1] rows
    cdef int32_t[::1] labels
    cdef double[::1] weights
    # One row to score, [1][column], its class code, [1], and its probabilities, [1][class].
    cdef double[:, ::1] query
    cdef int32_t[::1] answer
    cdef double[:, ::1] proba
    cdef object query_array, answer_array
    # Cython takes its own views as arguments several times as fast as it takes arrays.
    cdef object query_view, answer_view, proba_view
    cdef RowLearner row_learner  # while rows may go straight to the tree. They stay queued too
    cdef object predictor  # which follows that tree
    cdef list voters  # its own, for original and noisy rows, once they are needed

    def __cinit__(self):
        self.mutex = Lock()
        lock_owners.add(self)

    def after_fork(self):
        if self.mutex.locked():
            self.mutex = TornLock()

    def set_columns(self, tuple keys, tuple codes, tuple classes):
        """Set the columns, and empty the queue. A column with codes takes no other value."""
        cdef Py_ssize_t width = len(keys)
        cdef Py_ssize_t room = max(1, QUEUE_VALUES // width)
        self.rows = self.queue = np.empty((room, width))
        self.labels = self.queue_labels = np.empty(room, np.int32)
        self.weights = self.queue_weights = np.empty(room)
        self.query = self.query_array = np.empty((1, width))
        self.answer = self.answer_array = np.empty(1, np.int32)
        self.proba = np.empty((1, len(classes)))
        self.query_view = self.query[:1]
        self.answer_view = self.answer[:1]
        self.proba_view = self.proba[:1]
        self.keys = keys
        self.codes = codes
        self.classes = classes
        self.queued = 0
        self.class_codes = {label: code for code, label in enumerate(classes)}
        self.drop_row_learner()

    def use_codes(self, tuple codes):
        """Take the same columns' tables, with more categories."""
        self.codes = codes

    def use_row_learner(self, RowLearner row_learner, predictor):
        """Send each next row straight to the tree, unless `row_learner` is None."""
        self.row_learner = row_learner
        self.predictor = predictor if row_learner else None
        self.voters = [None, None]

    def drop_row_learner(self):
        """Stop doing so, and give the number of queued rows that the tree has learnt."""
        row_learner = self.row_learner
        self.row_learner = None
        self.predictor = None
        self.voters = None
        return 0 if row_learner is None else row_learner.learnt

    def locked(self, action, *arguments):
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
            if self.row_learner is None:
                noisy = noisy or (self.is_sampled and self.is_sampled_report(self.query_array))
                predictor.classes(self.query_array, noisy, self.answer_array)
            else:
                self.voter(noisy).classes(self.query_view, self.answer_view)
            return self.classes[self.answer[0]]

    def predict_proba(self, x, bint noisy):
        cdef Py_ssize_t k
        with self.mutex:
            if not self.classes:
                return {}
            predictor = self.prepare(x)
            if self.row_learner is None:
                noisy = noisy or (self.is_sampled and self.is_sampled_report(self.query_array))
                return dict(zip(self.classes,
                                predictor.probabilities(self.query_array, noisy)[0].tolist()))
            self.voter(noisy).probabilities(self.query_view, self.proba_view)
            return {self.classes[k]: self.proba[0, k] for k in range(len(self.classes))}

    cpdef push(self, x, y, double weight):
        """Queue a row. The caller holds the mutex."""
        if not weight:
            return
        if self.classes and self.queued == self.rows.shape[0]:
            self.drain()
        if self.refusal is not None:
            raise ValueError(self.refusal)
        code = self.class_codes.get(y) if self.classes else None
        if code is None or not self.read_report(x, &self.rows[self.queued, 0]):
            row = self.admit(x, y, weight)
            if row is None:  # it has been learnt at once
                return
            code = self.class_codes[y]
            self.queue[self.queued] = row
        self.labels[self.queued] = code
        self.weights[self.queued] = weight
        self.queued += 1

    cdef prepare(self, x):
        """Put the row in `query`, and learn the queue. Give the predictor if it may be needed."""
        if not self.read(x, &self.query[0, 0], True):
            self.query_array[:] = self.encoded(x)
        if self.row_learner is None:
            return self.current_predictor()
        # The row learner takes one new row of weight 1 at a time, up to its allowance.
        if self.queued > min(self.row_learner.allowance, self.row_learner.learnt + 1):
            return self.current_predictor()
        if self.queued > self.row_learner.learnt:
            if self.weights[self.queued - 1] != 1:
                return self.current_predictor()
            self.row_learner.learn_one(&self.rows[self.queued - 1, 0], self.labels[self.queued - 1])

    cdef voter(self, bint noisy):
        if self.voters[noisy] is None:
            self.voters[noisy] = self.predictor.voter(noisy)
            self.voters[noisy].watch(self.query_view)
        return self.voters[noisy]

    cdef bint read_report(self, x, double* out) except -1:
        """Encode a row to be learnt. False if it is unfamiliar, or the noise cannot report it."""
        if not self.read(x, out, self.skips_unknown_keys):
            return False
        return self.support is None or self.support.verdict(out) == POSSIBLE

    cdef bint read(self, x, double* out, bint skip_unknown_keys) except -1:
        """Encode a row. False if anything in it is unfamiliar."""
        cdef Py_ssize_t j
        cdef Py_ssize_t n_known_keys = 0
        cdef PyObject* entry
        if type(x) is not dict:
            return False
        for j in range(len(self.keys)):
            entry = PyDict_GetItemWithError(x, self.keys[j])
            n_known_keys += entry != NULL
            value = None if entry == NULL else <object>entry
            codes = self.codes[j]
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
        return skip_unknown_keys or n_known_keys == len(<dict>x)
