# A criterion, as the engine calls it: always through an fk_criterion.

import numpy as np

from forestkit._plugin import PluginError, overrides
from forestkit.criteria import Criterion, OrderedCriterion
from forestkit.criteria._adapter import NUMPY, NUMPY_KEY
from forestkit.criteria._dispatch import is_symmetric, kernel_of

cimport cython
from cpython.exc cimport PyErr_Occurred
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.string cimport memcpy, memset

from forestkit.criteria.kernel cimport FK_CRITERION_CAPSULE, fk_criterion, fk_sums


cdef fk_criterion open_capsule(capsule, criterion) except *:
    if not PyCapsule_IsValid(capsule, FK_CRITERION_CAPSULE):
        raise PluginError(
            f"The kernel of {criterion!r} is {capsule!r}, but this forestkit needs a capsule named "
            f"{FK_CRITERION_CAPSULE.decode()}."
        )
    cdef fk_criterion* table = <fk_criterion*>PyCapsule_GetPointer(capsule, FK_CRITERION_CAPSULE)
    cdef fk_criterion known
    if not sizeof(size_t) < table.size <= sizeof(fk_criterion):
        raise PluginError(
            f"The kernel of {criterion!r} declares a size of {table.size} bytes, and this "
            f"forestkit knows {sizeof(fk_criterion)}. If it was built for a newer one, upgrade."
        )
    # Fields that an older header lacks are zero.
    memset(&known, 0, sizeof(fk_criterion))
    memcpy(&known, table, table.size)
    return known


@cython.final
cdef class Scorer:
    """Holds no scratch space, so all builders of a fit share one."""

    cdef readonly object criterion
    cdef readonly bint is_ordered
    cdef bint in_numpy, is_symmetric
    cdef size_t n_gain_statistics
    cdef fk_criterion table
    cdef object parameter_array
    cdef const void* parameters
    cdef const void* value_parameters
    # NULL for the default key of the default value, which Levels knows.
    cdef int (*category_key)(const void*, const fk_sums*, double*) noexcept nogil
    cdef const void* key_parameters

    def __init__(self, criterion):
        cdef fk_criterion adapter = open_capsule(NUMPY, criterion)
        kernel = kernel_of(criterion)
        self.criterion, self.in_numpy = criterion, kernel is None
        self.is_ordered = isinstance(criterion, OrderedCriterion)
        self.is_symmetric = is_symmetric(criterion)
        self.n_gain_statistics = 1 << 30
        self.table = adapter
        self.parameters = self.value_parameters = self.key_parameters = <void*>criterion
        if overrides(criterion, Criterion, "value", "category_key") and not self.is_ordered:
            self.category_key = open_capsule(NUMPY_KEY, criterion).value
        if kernel is None:
            return
        self.table = open_capsule(kernel.capsule, criterion)
        self.parameter_array = np.array(kernel.parameters, np.float64)
        self.parameters = address(self.parameter_array, np.float64)
        self.n_gain_statistics = kernel.n_gain_statistics or self.n_gain_statistics
        if self.table.value == NULL:
            self.table.value = adapter.value
        else:
            self.value_parameters = self.parameters
            if self.category_key != NULL and not overrides(criterion, Criterion, "category_key"):
                self.category_key, self.key_parameters = self.table.value, self.parameters
        if self.is_ordered and (self.table.cut_gains == NULL or self.table.describe == NULL):
            raise PluginError(f"The kernel of {criterion!r} must fill cut_gains and describe.")
        if not self.is_ordered and self.table.gain == NULL:
            raise PluginError(f"The kernel of {criterion!r} must fill gain.")

    cdef inline int check(self, int status) except -1 nogil:
        return self.fail(status) if status else 0

    cdef int fail(self, int status) except -1 with gil:
        if PyErr_Occurred() != NULL:
            return -1
        raise PluginError(f"The kernel of {self.criterion!r} failed with the status {status}.")

    cdef int reject_gain(self) except -1 with gil:
        raise PluginError(
            f"{self.criterion!r} gave a gain of NaN or +inf. If y or sample_weight is of extreme "
            "size, rescale it; if boosting diverged, lower learning_rate. To veto a split, a "
            "criterion returns -inf."
        )

    cdef inline int gain(
        self, const fk_sums* node, const fk_sums* left, const fk_sums* right, double* gains
    ) except -1 nogil:
        return self.check(self.table.gain(self.parameters, node, left, right, gains))

    cdef inline int value(self, const fk_sums* groups, double* values) except -1 nogil:
        return self.check(self.table.value(self.value_parameters, groups, values))
