from cpython.pythread cimport PyThread_type_lock

ctypedef int (*Task)(void* context, size_t index) except -1 nogil

# Two cache lines each, so that no thread spins on a line that another is working in.
cdef struct Member:
    long invited
    long asleep
    PyThread_type_lock alarm
    char[104] padding


cdef class Team:
    cdef readonly size_t size
    cdef Member* members
    cdef list threads
    cdef object error
    cdef Task task
    cdef void* context
    cdef long n_tasks, unclaimed, unfinished, cancelled, dismissed

    cdef int run(self, Task task, void* context, size_t n_tasks) except -1 nogil
    cdef int check_interrupt(self) except -1 nogil
    cdef void perform(self, size_t index) noexcept nogil
    cdef void take_part(self, size_t member) noexcept nogil
    cdef bint is_due(self, size_t member) noexcept nogil
    cdef void wait(self, size_t member) noexcept nogil
    cdef void wake(self, size_t member) noexcept nogil
    cdef void note_error(self) noexcept
