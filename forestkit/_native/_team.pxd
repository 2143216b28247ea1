from cpython.pythread cimport PyThread_type_lock

ctypedef int (*Task)(void* context, size_t index) except -1 nogil

# Moving a cache line between cores can take a quarter of a microsecond, so all that a member needs
# in order to start and to report back is in one line, which it shares with no other member.
cdef struct Member:
    long state
    Task task
    void* context
    long n_tasks
    char[96] padding
    # Seldom written, so reading it costs nothing.
    long asleep
    PyThread_type_lock alarm
    char[112] more_padding


cdef class Team:
    cdef readonly size_t size
    cdef void* memory
    cdef Member* members
    cdef list threads
    cdef object error
    cdef long unclaimed, cancelled, dismissed

    cdef int run(self, Task task, void* context, size_t n_tasks) except -1 nogil
    cdef int check_interrupt(self) except -1 nogil
    cdef void perform(self, size_t member) noexcept nogil
    cdef void wait(self, size_t waiter, size_t member, long state) noexcept nogil
    cdef void wake(self, size_t member) noexcept nogil
    cdef void note_error(self) noexcept
