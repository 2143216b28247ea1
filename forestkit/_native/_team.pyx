"""Threads that share out tasks as short as a microsecond, without OpenMP."""

import threading

from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.pythread cimport PyThread_allocate_lock, PyThread_free_lock, PyThread_release_lock


cdef extern from "atomics.h" nogil:
    long atomic_load "fk_atomic_load"(long*)
    void atomic_store "fk_atomic_store"(long*, long)
    long atomic_exchange "fk_atomic_exchange"(long*, long)
    bint atomic_replace "fk_atomic_replace"(long*, long, long)
    void pause "fk_pause"()

cdef extern from "pythread.h" nogil:
    int PyThread_acquire_lock_timed(PyThread_type_lock, long long microseconds, int interruptible)

cdef extern from "sched.h" nogil:
    int sched_yield()

# A waiting thread spins for some microseconds, then offers its core to others, and then sleeps.
cdef enum:
    SPINS = 400
    YIELDS = 300
    NAP_MICROSECONDS = 50_000

cdef enum:
    IDLE, INVITED, BUSY


class Cancelled(Exception):
    """Ends a task early, because another one has failed."""


cdef int call_python(void* function, size_t index) except -1 nogil:
    with gil:
        (<object>function)(index)
    return 0


cdef int raise_pending() except -1:
    return -1


cdef class Team:
    """The calling thread and `size - 1` others, which live inside a `with` block only.

    No thread outlives a call into forestkit, so forking afterwards is safe. A team of one starts
    nothing and needs no `with`.
    """

    def __cinit__(self, size_t size):
        self.threads = []
        self.memory = PyMem_Calloc(size + 1, sizeof(Member))
        if self.memory == NULL:
            raise MemoryError
        self.members = <Member*>(<char*>self.memory + -<size_t>self.memory % sizeof(Member))
        self.size = size
        for member in range(size):
            self.members[member].alarm = PyThread_allocate_lock()
            if self.members[member].alarm == NULL:
                raise MemoryError

    def __dealloc__(self):
        for member in range(self.size):
            if self.members[member].alarm != NULL:
                PyThread_free_lock(self.members[member].alarm)
        PyMem_Free(self.memory)

    def __enter__(self):
        try:
            for member in range(1, self.size):
                thread = threading.Thread(target=self._serve, args=(member,), daemon=True)
                thread.start()
                self.threads.append(thread)
        except RuntimeError:
            # The system has no room for more threads, and the caller takes over their tasks.
            pass
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        atomic_store(&self.dismissed, 1)
        for member in range(1, self.size):
            self.wake(member)
        while self.threads:
            self.threads.pop().join()

    def each(self, function, size_t n_tasks):
        """Call `function(index)` for each index, and raise the first exception of any."""
        with nogil:
            self.run(call_python, <void*>function, n_tasks)

    def map(self, function, items):
        """A list of `function(item)` for each item."""
        results = [None] * len(items)
        self.each(lambda i: results.__setitem__(i, function(items[i])), len(items))
        return results

    def _serve(self, size_t member):
        with nogil:
            while not atomic_load(&self.dismissed):
                self.wait(member, member, INVITED)
                if atomic_replace(&self.members[member].state, INVITED, BUSY):
                    self.perform(member)
                    atomic_store(&self.members[member].state, IDLE)
                    self.wake(0)

    cdef int run(self, Task task, void* context, size_t n_tasks) except -1 nogil:
        """Member i is invited to task i, so that its data stays in one cache from run to run.

        The caller takes any task that nobody has begun: a descheduled thread holds up nothing.
        """
        cdef size_t i, n_invited = min(n_tasks, self.size)
        cdef Member* member
        if n_invited <= 1:
            for i in range(n_tasks):
                task(context, i)
            return 0
        if n_tasks > n_invited:
            atomic_store(&self.unclaimed, n_tasks - n_invited)
        for i in range(n_invited):
            member = &self.members[i]
            member.task, member.context, member.n_tasks = task, context, n_tasks
            if i:
                atomic_store(&member.state, INVITED)
                self.wake(i)
        self.perform(0)
        for i in range(1, n_invited):
            member = &self.members[i]
            if (
                atomic_load(&member.state) == INVITED
                and atomic_replace(&member.state, INVITED, IDLE)
            ):
                self.perform(i)
        for i in range(1, n_invited):
            self.wait(0, i, IDLE)
        if atomic_load(&self.cancelled):
            with gil:
                error, self.error, self.cancelled = self.error, None, 0
                raise error
        return 0

    cdef int check_interrupt(self) except -1 nogil:
        """Long tasks call this now and then, to stop on Ctrl-C or on another task's error."""
        with gil:
            PyErr_CheckSignals()
            if atomic_load(&self.cancelled):
                raise Cancelled
        return 0

    cdef void perform(self, size_t member) noexcept nogil:
        """Do a member's own task, and then those beyond the team's size, while any are left."""
        cdef const Member* call = &self.members[member]
        cdef long index = member, unclaimed
        while True:
            if not atomic_load(&self.cancelled):
                if (<int (*)(void*, size_t) noexcept nogil>call.task)(call.context, index) == -1:
                    with gil:
                        self.note_error()
            unclaimed = atomic_load(&self.unclaimed)
            while unclaimed and not atomic_replace(&self.unclaimed, unclaimed, unclaimed - 1):
                unclaimed = atomic_load(&self.unclaimed)
            if not unclaimed:
                return
            index = call.n_tasks - unclaimed

    cdef void note_error(self) noexcept:
        try:
            raise_pending()
        except BaseException as error:
            if self.error is None:
                self.error = error
            atomic_store(&self.cancelled, 1)

    cdef void wait(self, size_t waiter, size_t member, long state) noexcept nogil:
        """Until the member is in that state, or the team is dismissed."""
        cdef Member* sleeper = &self.members[waiter]
        cdef long* watched = &self.members[member].state
        cdef size_t attempts = 0
        while atomic_load(watched) != state and not atomic_load(&self.dismissed):
            attempts += 1
            if attempts < SPINS:
                pause()
            elif attempts < SPINS + YIELDS:
                sched_yield()
            else:
                atomic_store(&sleeper.asleep, 1)
                if atomic_load(watched) != state and not atomic_load(&self.dismissed):
                    PyThread_acquire_lock_timed(sleeper.alarm, NAP_MICROSECONDS, 0)
                if not atomic_exchange(&sleeper.asleep, 0):
                    # Woken for work that may be gone by now; more tends to follow.
                    attempts = 0
                if waiter == 0:
                    with gil:
                        if (<int (*)() noexcept>PyErr_CheckSignals)() == -1:
                            self.note_error()

    cdef void wake(self, size_t member) noexcept nogil:
        cdef Member* sleeper = &self.members[member]
        if atomic_load(&sleeper.asleep) and atomic_exchange(&sleeper.asleep, 0):
            # An alarm that nobody heard may still be set: clear it first.
            PyThread_acquire_lock_timed(sleeper.alarm, 0, 0)
            PyThread_release_lock(sleeper.alarm)
