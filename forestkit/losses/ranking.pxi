# LambdaRank's gradients and NDCG, query by query.

import numpy as np

cimport cython
from libc.math cimport INFINITY

from forestkit._native.maths cimport vector_exp, vector_log
from forestkit._native.vector cimport (
    LANES, absolute, f64v, lane, less, load, maximum, select, splat, store,
)

# One query's rows, in arrays padded for whole vectors.
cdef struct Ranking:
    size_t n, n_top
    Py_ssize_t* rows
    double* scores
    double* gains
    double* discounts
    double* odds
    double* slopes
    double* curvatures
    double* pulls

cdef enum:
    RANKING_ARRAYS = 8


cdef inline Ranking ranking_in(cnp.ndarray memory) noexcept:
    cdef size_t room = cnp.PyArray_DIM(memory, 1)
    cdef double* at = data(memory)
    return Ranking(
        0, 0, <Py_ssize_t*>at, at + room, at + 2 * room, at + 3 * room, at + 4 * room,
        at + 5 * room, at + 6 * room, at + 7 * room,
    )


cdef inline void compare_rows(Ranking* r, bint all_tied) noexcept nogil:
    """Each row adds up its own pairs. That visits a pair twice, but no sum crosses lanes."""
    cdef size_t i, j
    cdef f64v score, gain, odds, discount, slope, curvature, pull, lead, stake, share, wrong
    for j from 0 <= j < r.n by LANES:
        score, gain, odds = load(r.scores + j), load(r.gains + j), load(r.odds + j)
        discount = load(r.discounts + j)
        slope = curvature = pull = splat(0)
        # Two rows below the top have nothing at stake.
        for i in range(r.n if j < r.n_top else r.n_top):
            lead = gain - r.gains[i]
            stake = lead * absolute(discount - r.discounts[i])
            if not all_tied:
                stake /= absolute(score - r.scores[i]) + 0.01
            share = splat(1) / (odds + r.odds[i])
            wrong = select(less(splat(0), lead), splat(r.odds[i]), odds) * share
            stake *= wrong
            slope -= stake
            pull += absolute(stake)
            curvature += absolute(stake) * maximum(splat(0), 1.0 - wrong)
        store(r.slopes + j, slope)
        store(r.curvatures + j, curvature)
        store(r.pulls + j, pull)


@cython.final
cdef class Queries:
    """Query q has the entries from `starts[q]` on of `rows` and `gains`, by rising gain."""

    cdef const Py_ssize_t[::1] rows, starts
    cdef const double[::1] gains, discounts
    cdef size_t depth, room

    def __init__(self, rows, starts, gains, discounts, size_t depth):
        """There is a discount for every place, and the first `depth` places are the top."""
        self.rows, self.starts, self.gains = rows, starts, gains
        self.discounts, self.depth = discounts, depth
        self.room = np.diff(starts).max(initial=0) + LANES

    cdef inline Ranking rank(self, size_t query, const double* raw, Ranking r) noexcept nogil:
        """The top rows in order, and then the rest. Among ties the worse row comes first."""
        cdef size_t first = self.starts[query], i, at
        cdef double score
        r.n = self.starts[query + 1] - first
        r.n_top = min(r.n, self.depth)
        for i in range(r.n):
            score, at = raw[self.rows[first + i]], i
            if i >= r.n_top and score > r.scores[r.n_top - 1]:
                at = r.n_top - 1
                r.scores[i], r.rows[i] = r.scores[at], r.rows[at]
            while 0 < at < r.n_top and score > r.scores[at - 1]:
                r.scores[at], r.rows[at] = r.scores[at - 1], r.rows[at - 1]
                at -= 1
            r.scores[at], r.rows[at] = score, first + i
        for i in range(r.n):
            r.gains[i] = self.gains[r.rows[i]]
        return r

    def add_gradients(
        self, size_t first, size_t stop, const double[::1] raw, double[::1] gradient,
        double[::1] curvature,
    ):
        """For the queries from `first` on, whose gains are shares of their best total."""
        memory = np.zeros((RANKING_ARRAYS, self.room))
        cdef Ranking r = ranking_in(memory)
        cdef size_t query, i
        cdef double lowest, pull, damping
        with nogil:
            for query in range(first, stop):
                if self.gains[self.starts[query]] == self.gains[self.starts[query + 1] - 1]:
                    continue
                r, lowest, pull = self.rank(query, &raw[0], r), INFINITY, 0
                for i in range(r.n):
                    lowest = min(lowest, r.scores[i])
                    # Rows below the top are not sorted, and all stand in their middle place.
                    r.discounts[i] = self.discounts[i if i < r.n_top else (r.n_top + r.n) // 2]
                for i from 0 <= i < r.n by LANES:
                    store(r.odds + i, vector_exp(load(r.scores + i) - r.scores[0]))
                compare_rows(&r, lowest == r.scores[0])
                for i in range(r.n):
                    pull += r.pulls[i]
                # A query with many misordered pairs pulls harder, but only logarithmically.
                damping = lane(vector_log(splat(1 + pull)), 0) / pull if pull > 1e-8 else 1
                damping *= 1.4426950408889634
                for i in range(r.n):
                    gradient[self.rows[r.rows[i]]] = r.slopes[i] * damping
                    curvature[self.rows[r.rows[i]]] = r.curvatures[i] * damping

    def discounted_gains(self, const double[::1] raw):
        """Each query's total. Rows that tie share their places, so that their order is no help."""
        memory = np.zeros((RANKING_ARRAYS, self.room))
        cdef double[::1] totals = np.zeros(len(self.starts) - 1)
        cdef Ranking r = ranking_in(memory)
        cdef size_t query, i, place, n_tied
        cdef double gain, discount
        with nogil:
            for query in range(totals.shape[0]):
                r, place = self.rank(query, &raw[0], r), 0
                while place < r.n_top:
                    gain, discount, n_tied = r.gains[place], self.discounts[place], 1
                    for i in range(place + 1, r.n):
                        if r.scores[i] == r.scores[place]:
                            gain, n_tied = gain + r.gains[i], n_tied + 1
                            discount += self.discounts[i] if i < r.n_top else 0
                        elif i < r.n_top:
                            break
                    totals[query] += gain / n_tied * discount
                    place += n_tied
        return np.asarray(totals)
