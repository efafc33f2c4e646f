// The system counter, and how a dozen spinning threads share a few CPUs.
#include <sys/syscall.h>

#include "device.h"

namespace fake {

u64 monotonic_ns() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * u64{1000000000} + time.tv_nsec;
}

u64 counter() {
#ifdef __aarch64__
    u64 ticks;
    asm volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return monotonic_ns() / (1000 / chip.ticks_per_us);
#endif
}

// The thread has been idle for as long as `progress` has stood still. On a busy machine a yield
// gives away a whole time slice while a sleeper is woken at once, so it soon turns to sleeping.
void idle(u64 progress) {
    static thread_local u64 seen, since_ns;
    u64 now_ns = monotonic_ns();
    if (progress != seen || !since_ns) since_ns = now_ns;
    seen = progress;
    u64 idle_us = (now_ns - since_ns) / 1000;
    if (idle_us < 100) syscall(SYS_sched_yield);
    else usleep(idle_us < 20000 ? 30 : 500);
}

}  // namespace fake

EXPORT int sched_yield() noexcept {
    fake::idle(fake::cond_writes);
    return 0;
}
