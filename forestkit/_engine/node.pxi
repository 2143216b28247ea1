# A node of a growing tree, and how its candidate splits rank.

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

# Sums over rows are laid out as these, followed by the criterion's statistics.
cdef enum:
    COUNT, WEIGHT, FIRST_STATISTIC

cdef struct Candidate:
    double gain  # negative while there is none
    uint64_t tag
    double left_weight, left_value, right_value

cdef struct Node:
    uint64_t key
    Candidate best
    double weight
    double lower, upper  # what monotone constraints leave for its value
    void* state  # the bucketer's own
    double threshold  # NaN for halfway between the values of cut and next_code
    uint32_t cut  # the last code that goes left
    uint32_t n_levels  # unless zero, the rows of so many categories go left instead
    size_t first_level  # in the bucketer's list of those
    uint32_t next_code, n_left, count, depth
    uint32_t birth  # its number if each split had waited for the last, which breaks ties
    int32_t parent, left  # the right child follows the left; 0 for a leaf
    char wanted  # whether the limits allow a split
    char missing_left


# A tag says which cut a candidate is: its feature, then where gaps go, then its last left code.
# For a set of categories, that is a rank in the node's order of them.
cdef enum:
    MISSING_LEFT_BIT = 32
    FEATURE_SHIFT = 33


cdef inline uint64_t make_tag(size_t feature, uint32_t code) noexcept nogil:
    return <uint64_t>feature << FEATURE_SHIFT | code


cdef inline size_t feature_of(uint64_t tag) noexcept nogil:
    return tag >> FEATURE_SHIFT


cdef union DoubleBits:
    double number
    int64_t bits

# Gains that agree in their first 30 bits tie. Rounding them, unlike comparing with a tolerance,
# gives a total order, so the winner is the same however the candidates were shared out. The offset
# keeps round numbers away from the steps.
cdef enum:
    TIE_BITS = 22
    TIE_OFFSET = 0x25A5A5


cdef inline int64_t level_of(double gain) noexcept nogil:
    cdef DoubleBits value
    value.number = gain + 0.0
    return (value.bits + TIE_OFFSET) >> TIE_BITS


cdef inline double least_tying_gain(double gain) noexcept nogil:
    cdef DoubleBits value
    value.bits = max((level_of(gain) << TIE_BITS) - TIE_OFFSET, 0)
    return value.number


cdef inline bint beats(double gain, uint64_t tag, Candidate* other, uint64_t key) noexcept nogil:
    """Ties go to the feature that the node's key puts first, and then to its lowest cut."""
    if level_of(gain) != level_of(other.gain):
        return gain > other.gain
    if feature_of(tag) == feature_of(other.tag):
        return tag < other.tag
    return draw(key, TIE, feature_of(tag)) < draw(key, TIE, feature_of(other.tag))
