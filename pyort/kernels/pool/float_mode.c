/* Sets how a thread rounds, and what it does with subnormals. */
#include <fenv.h>

#include "state.h"

#if defined(__x86_64__)
unsigned enter_float_mode(const struct thread_pool *pool) {
    enum { FLAGS = 0x3F, DEFAULT = 0x1F80, FLUSHING = 0x8040 };
    unsigned before = __builtin_ia32_stmxcsr();
    unsigned wanted = pool && pool->crew->settings.flushes_denormals ? DEFAULT | FLUSHING : DEFAULT;
    if ((before & ~FLAGS) != wanted) __builtin_ia32_ldmxcsr(wanted);
    return before;
}

void leave_float_mode(unsigned before) {
    if (__builtin_ia32_stmxcsr() != before) __builtin_ia32_ldmxcsr(before);
}
#elif defined(__aarch64__)
static unsigned float_control(void) {
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    return (unsigned)control;
}

/* Writing the register may drain the pipeline, so it is done only for a change. */
static void set_float_control(unsigned wanted) {
    if (float_control() != wanted) __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)wanted) : "memory");
}

/* With every bit clear, results round to the nearest, nothing traps, and subnormals and IEEE's float16 are kept. */
unsigned enter_float_mode(const struct thread_pool *pool) {
    enum { FLUSHING = 1 << 24 };
    unsigned before = float_control();
    set_float_control(pool && pool->crew->settings.flushes_denormals ? FLUSHING : 0);
    return before;
}

void leave_float_mode(unsigned before) { set_float_control(before); }
#else
unsigned enter_float_mode(const struct thread_pool *pool) {
    (void)pool;
    int before = fegetround();
    fesetround(FE_TONEAREST);
    return (unsigned)before;
}

void leave_float_mode(unsigned before) { fesetround((int)before); }
#endif
