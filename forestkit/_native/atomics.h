/* Sequentially consistent operations on a long, and the hint that a thread is spinning. */
#define fk_atomic_load(p) __atomic_load_n(p, __ATOMIC_SEQ_CST)
#define fk_atomic_store(p, v) __atomic_store_n(p, v, __ATOMIC_SEQ_CST)
#define fk_atomic_exchange(p, v) __atomic_exchange_n(p, v, __ATOMIC_SEQ_CST)
#define fk_atomic_replace(p, old, v) __sync_bool_compare_and_swap(p, old, v)

#if defined(__x86_64__)
#define fk_pause() __builtin_ia32_pause()
#elif defined(__aarch64__)
#define fk_pause() __asm__ volatile("isb")
#else
#define fk_pause() ((void)0)
#endif
