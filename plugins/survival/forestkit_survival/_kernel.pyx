# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""The log-rank statistic of all cuts of a node, in n log n.

At each event time the node has the weight Y at risk and the weight d of events. With H and C the
running sums of d / Y and d / Y**2, one side of a cut has

    observed - expected = sum over its rows i of w[i] * (event[i] - H(t[i]))
    variance = sum over i of w[i] * H(t[i]) - sum over i, j of w[i] * w[j] * C(min(t[i], t[j]))

and the tie correction scales each time's terms of the variance. Rows enter the side one by one.
Only the double sum looks at the earlier ones, through a tree of sums indexed by time.
"""

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport uint32_t
from libc.string cimport memset

from forestkit.criteria.kernel cimport FK_CRITERION_CAPSULE, fk_criterion, fk_rows

# A sum below this share of the terms that it is the difference of is rounding.
cdef double ROUNDING = 1e-12

cdef enum:
    TIME, EVENT, TIMES_LEFT


# A step is the span from one of the node's event times to the next. Step 0 precedes them all.
cdef struct Step:
    double hazard  # H
    double linear  # H, with the tie correction
    double quadratic  # C, with the tie correction


cdef struct Mass:
    double weight
    double moment  # the weighted sum of C


# The tree has four children a node, so that its depth is fixed and its loops predictable. A block
# holds three zeros and then the four: the three slots before a child add up its elder siblings.
cdef enum:
    BLOCK = 8


cdef struct Work:
    double weight
    size_t n_steps
    Step* steps
    size_t* steps_after  # for each row
    Mass* tree  # a block for every three steps and one for each level: well within a block a row


cdef size_t SCRATCH_PER_ROW = sizeof(Step) + sizeof(size_t) + BLOCK * sizeof(Mass)


cdef Work tabulate(const fk_rows* node, bint tie_correction) noexcept nogil:
    """Find each row's step and each step's sums, without a branch that depends on the rows."""
    cdef size_t n = node.n, i, k = 0
    cdef const double* time = node.statistics + TIME * node.stride
    cdef const double* event = node.statistics + EVENT * node.stride
    cdef Step* steps = <Step*>node.scratch
    cdef size_t* steps_after = <size_t*>(steps + n + 1)
    cdef Mass* tree = <Mass*>(steps_after + n + 1)
    cdef double* risks = <double*>tree
    cdef double* deaths = risks + n + 1
    cdef double at_risk = 0, died = 0, rate, spread
    cdef size_t has_event = 0, closes
    cdef double[2] kept = [1, 0]
    # Backwards, as the weight at risk is then a sum and not a difference.
    for i in reversed(range(n)):
        at_risk += node.weight[i]
        died += node.weight[i] * event[i]
        risks[k], deaths[k], steps_after[i] = at_risk, died, k
        # Asking whether died > 0 would make each row wait for the last one's sum.
        has_event |= event[i] > 0
        closes = has_event & (i == 0 or time[i - 1] < time[i])
        has_event ^= closes
        died *= kept[closes]
        k += closes
    cdef Work work = Work(at_risk, k + 1, steps, steps_after, tree)
    cdef Step sums = Step(0, 0, 0)
    steps[0] = sums
    for i in range(1, k + 1):
        at_risk, died = risks[k - i], deaths[k - i]
        rate = spread = died / at_risk
        if tie_correction and died > 1:
            spread *= max(at_risk - died, 0.0) / (at_risk - 1)
        sums.hazard += rate
        sums.linear += spread
        sums.quadratic += spread / at_risk
        steps[i] = sums
    return work


cdef inline Mass enter(Mass* level, size_t last, size_t step, Mass row) noexcept nogil:
    """Add a row to the tree over the steps 0 to `last`, and return the mass of earlier steps."""
    cdef Mass earlier = Mass(0, 0)
    cdef Mass* slot
    while last:
        slot = level + (step >> 2) * BLOCK + (step & 3)
        earlier.weight += slot[0].weight + slot[1].weight + slot[2].weight
        earlier.moment += slot[0].moment + slot[1].moment + slot[2].moment
        slot[3].weight += row.weight
        slot[3].moment += row.moment
        step >>= 2
        last >>= 2
        level += (last + 1) * BLOCK
    return earlier


cdef void score_side(
    const fk_rows* node, Work work, const uint32_t* order, Py_ssize_t direction, Py_ssize_t n_cuts,
    double* gains,
) noexcept nogil:
    """Score the first cuts from one end, at which `order` and `gains` point."""
    cdef const double* event = node.statistics + EVENT * node.stride
    cdef double entered = 0, excess = 0, linear = 0, quadratic = 0, weight, variance, moment
    cdef size_t last = work.n_steps - 1, n_blocks = 0, row, k
    cdef Py_ssize_t i
    cdef Mass earlier
    cdef Step step
    while last:
        last >>= 2
        n_blocks += last + 1
    memset(work.tree, 0, n_blocks * BLOCK * sizeof(Mass))
    for i in range(n_cuts):
        row = order[i * direction]
        k, weight = work.n_steps - 1 - work.steps_after[row], node.weight[row]
        step = work.steps[k]
        moment = weight * step.quadratic
        earlier = enter(work.tree, work.n_steps - 1, k, Mass(weight, moment))
        quadratic += moment * (weight + 2 * (entered - earlier.weight))
        quadratic += 2 * weight * earlier.moment
        linear += weight * step.linear
        excess += weight * (event[row] - step.hazard)
        entered += weight
        variance = linear - quadratic
        if not variance > ROUNDING * linear:
            gains[i * direction] = -INFINITY
        elif fabs(excess) <= ROUNDING * linear:
            gains[i * direction] = 0
        else:
            gains[i * direction] = excess * (excess / variance)


cdef void value_side(
    const fk_rows* node, Work work, const uint32_t* order, Py_ssize_t direction, double* values
) noexcept nogil:
    """One side's risk score at every cut. Each takes a pass over the steps."""
    cdef const double* event = node.statistics + EVENT * node.stride
    cdef const double* times_left = node.statistics + TIMES_LEFT * node.stride
    cdef Mass* by_step = work.tree  # latest first
    cdef double at_risk, value
    cdef size_t row, k
    cdef Py_ssize_t i
    memset(by_step, 0, work.n_steps * sizeof(Mass))
    for i in range(<Py_ssize_t>node.n - 1):
        row = order[i * direction]
        by_step[work.steps_after[row]].weight += node.weight[row]
        by_step[work.steps_after[row]].moment += node.weight[row] * event[row] * times_left[row]
        at_risk = value = 0
        for k in range(work.n_steps):
            at_risk += by_step[k].weight
            if by_step[k].moment:
                value += by_step[k].moment / at_risk
        values[i * direction] = value


cdef int cut_gains(
    const void* parameters, const fk_rows* node, const uint32_t* order, double* gains,
    double* left_values, double* right_values,
) noexcept nogil:
    if node.n < 2:
        return 0
    cdef Work work = tabulate(node, (<const double*>parameters)[0] != 0)
    cdef size_t n = node.n, n_left = 0
    # Either side gives the statistic, and the lighter one loses less to cancellation.
    cdef double balance = work.weight
    while n_left < n - 1 and 2 * node.weight[order[n_left]] <= balance:
        balance -= 2 * node.weight[order[n_left]]
        n_left += 1
    score_side(node, work, order, 1, n_left, gains)
    score_side(node, work, order + n - 1, -1, n - 1 - n_left, gains + n - 2)
    if left_values != NULL:
        value_side(node, work, order, 1, left_values)
        value_side(node, work, order + n - 1, -1, right_values + n - 2)
    return 0


cdef int describe(
    const void* _parameters, const fk_rows* node, size_t _n_values, double* value, double* impurity
) noexcept nogil:
    cdef const double* time = node.statistics + TIME * node.stride
    cdef const double* event = node.statistics + EVENT * node.stride
    cdef const double* times_left = node.statistics + TIMES_LEFT * node.stride
    cdef double at_risk = 0, died = 0, risk = 0
    cdef size_t i
    for i in reversed(range(node.n)):
        at_risk += node.weight[i]
        died += node.weight[i] * event[i]
        if i == 0 or time[i - 1] < time[i]:
            risk += died / at_risk * times_left[i]
            died = 0
    value[0], impurity[0] = risk, NAN
    return 0


cdef fk_criterion log_rank
log_rank.size = sizeof(fk_criterion)
log_rank.cut_gains = cut_gains
log_rank.describe = describe
log_rank.scratch_per_row = SCRATCH_PER_ROW
LOG_RANK = PyCapsule_New(&log_rank, FK_CRITERION_CAPSULE, NULL)
