# The threads that help with a pass. They need no GIL, and after a job they stay awake for a moment,
# so that handing over the next takes a cache miss rather than the 40 µs of a wake-up.

from cpython.pythread cimport (
    WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_release_lock,
    PyThread_start_new_thread, PyThread_type_lock,
)
from libc.time cimport timespec, timespec_get

cdef extern from "<time.h>":
    int TIME_UTC

cdef extern from "cpu.h" nogil:
    int give_way()

cdef object os, cpus
import os

from covary._kernels import cpus

cdef enum:
    MAX_THREADS = 256
    AWAKE_FOR = 200_000  # nanoseconds

cdef enum:
    # A helper's states. Only the caller offers, withdraws and awaits.
    IDLE, ASLEEP, OFFERED, WORKING, AWAITED


cdef struct Seat:
    # Seat 0 is the caller's. Each thread starts on a stretch of the tasks, so that it finds its
    # rows in its own cache the next time, and no two threads clear the same fresh huge page.
    atomic_int state, next_task
    int stop_task
    PyThread_type_lock bell  # held, except to wake this thread
    char own_cache_lines[2 * CACHE_LINE]


cdef struct Pool:
    atomic_int taken  # by one caller at a time; any other works alone
    int seated, threads
    void (*work)(void* job, int task, int thread) noexcept nogil
    void* job
    int64_t last_used
    Seat seats[MAX_THREADS]

cdef Pool pool
cdef atomic_int default_threads, counted_at
cdef object thread_limit = cpus.limit.get


def _empty_pool():
    memset(&pool, 0, sizeof(pool))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_empty_pool)


cdef inline int64_t now() noexcept nogil:
    cdef timespec clock
    timespec_get(&clock, TIME_UTC)
    return <int64_t>clock.tv_sec * 1_000_000_000 + clock.tv_nsec


cdef inline bint lately(int64_t then) noexcept nogil:
    return 0 <= now() - then < AWAKE_FOR


cpdef int thread_count() except -1:
    """The limit in force, or else the default, which is looked up again every few milliseconds."""
    cdef int tick = now() >> 22 & 0x3fffffff
    if limit := thread_limit():
        return min(limit, MAX_THREADS)
    if atomic_load(&counted_at) != tick or not atomic_load(&default_threads):
        atomic_store(&default_threads, min(cpus.default_count(), MAX_THREADS))
        atomic_store(&counted_at, tick)
    return atomic_load(&default_threads)


cdef inline bint change(Seat* seat, int before, int after) noexcept nogil:
    return atomic_compare_exchange_strong(&seat.state, &before, after)


cdef void wait_while(Seat* seat, int state, int asleep, PyThread_type_lock bell) noexcept nogil:
    """Spin for a moment, and then sleep. Whoever ends the state `asleep` rings the bell."""
    cdef int64_t since = now()
    while atomic_load(&seat.state) == state:
        if now() - since > 5000:  # the thread that this one waits for may share its core
            give_way()
        if not lately(since) and change(seat, state, asleep):
            PyThread_acquire_lock(bell, WAIT_LOCK)
            return


cdef void take_tasks(int thread) noexcept nogil:
    """Those of this thread's stretch, and then whatever is left of the others'."""
    cdef int k, task
    cdef Seat* seat
    for k in range(pool.threads):
        seat = &pool.seats[(thread + k) % pool.threads]
        task = atomic_fetch_add(&seat.next_task, 1)
        while task < seat.stop_task:
            pool.work(pool.job, task, thread)
            task = atomic_fetch_add(&seat.next_task, 1)


cdef void serve(void* place) noexcept nogil:
    cdef Seat* seat = <Seat*>place
    while True:
        wait_while(seat, IDLE, ASLEEP, seat.bell)
        if change(seat, OFFERED, WORKING):
            take_tasks(seat - pool.seats)
            if atomic_exchange(&seat.state, IDLE) == AWAITED:
                PyThread_release_lock(pool.seats[0].bell)


cdef bint take_pool(int threads, bint worth_waking) noexcept:
    """Reserve the pool, with as many of those threads as the system will start. A short job wakes
    them only if it closely follows another, since more are then likely to come."""
    cdef Seat* seat
    if atomic_exchange(&pool.taken, True):
        return False
    if not (worth_waking or lately(pool.last_used)):
        threads = 0
    while pool.seated < threads:
        seat = &pool.seats[pool.seated]
        if seat.bell == NULL:
            seat.bell = PyThread_allocate_lock()
            if seat.bell == NULL:
                break
            PyThread_acquire_lock(seat.bell, WAIT_LOCK)
        if pool.seated and PyThread_start_new_thread(serve, seat) == -1:
            break
        pool.seated += 1
    pool.threads = max(min(threads, pool.seated), 1)
    return True


cdef void share_out(int tasks) noexcept nogil:
    """Do the pool's work for each task, and give the pool up."""
    cdef int k
    for k in range(pool.threads):
        atomic_store(&pool.seats[k].next_task, tasks * k // pool.threads)
        pool.seats[k].stop_task = tasks * (k + 1) // pool.threads
    for k in range(1, pool.threads):
        if atomic_exchange(&pool.seats[k].state, OFFERED) == ASLEEP:
            PyThread_release_lock(pool.seats[k].bell)
    take_tasks(0)
    for k in range(1, pool.threads):
        if not change(&pool.seats[k], OFFERED, IDLE):
            wait_while(&pool.seats[k], WORKING, AWAITED, pool.seats[0].bell)
    pool.last_used = now()
    atomic_store(&pool.taken, False)
