// What the compiler calls for each access of a kernel that is built for --sanitize. It is told to
// instrument as for its thread sanitizer, whose library is not linked. This is part of kernel_sim.h.
//
// An access usually sets one bit in a window that the simulator has opened for its instruction. The
// simulator is called only for the rest. sim/src/check/window.rs has the same layouts, and describes them.
#pragma once

#include "shim.h"

#if defined(__clang__) && __clang_major__ >= 14
#define SIMPLER_UNCHECKED __attribute__((disable_sanitizer_instrumentation))
#else
#define SIMPLER_UNCHECKED __attribute__((no_sanitize("thread")))
#endif
#define SIMPLER_CALLEE SIMPLER_PRIVATE SIMPLER_UNCHECKED
#define SIMPLER_PART static inline __attribute__((always_inline)) SIMPLER_UNCHECKED
#define SIMPLER_SITE ((uintptr_t)__builtin_return_address(0))
#define SIMPLER_LIKELY(fact) __builtin_expect(!!(fact), 1)

#ifdef __cplusplus
extern "C" {
#endif

enum {
    SIMPLER_PLAIN_LOAD,
    SIMPLER_PLAIN_STORE,
    SIMPLER_PLAIN_ADD,
    SIMPLER_PLAIN_VOLATILE_LOAD,
    SIMPLER_PLAIN_VOLATILE_STORE,
    SIMPLER_PLAIN_ACQUIRE,
    SIMPLER_PLAIN_RELEASE,
    SIMPLER_PLAIN_EXCHANGE,
    SIMPLER_PLAIN_WRITE_BACK,
    SIMPLER_PLAIN_FENCE
};

typedef struct simpler_window {
    uint64_t key, start;
    uint32_t bytes, may_be_unwritten;
    uint64_t *marks;
} simpler_window;

typedef struct simpler_watch {
    uint64_t stack_end, is_muted;
    const void *context;
    int32_t (*access)(const void *context, uint64_t address, uint64_t bytes, uint32_t kind, uintptr_t site);
    simpler_window windows[256];
} simpler_watch;

SIMPLER_EXPORT uint32_t SIMPLER_SANITIZED = 1;

// A loaded library reaches its thread-local data through a call, which would double the cost of an
// access. So a thread also lists its watch here, unless another has the row.
typedef struct simpler_watcher {
    uintptr_t thread;
    simpler_watch *watch;
} simpler_watcher;
SIMPLER_PRIVATE simpler_watcher simpler_watchers[512];
SIMPLER_PRIVATE __thread simpler_watch *simpler_thread_watch;

SIMPLER_PART uintptr_t simpler_thread(void) { return (uintptr_t)__builtin_thread_pointer(); }

SIMPLER_PART simpler_watcher *simpler_own_row(void) {
    return &simpler_watchers[(uint32_t)(simpler_thread() >> 12) * 0x9E3779B1u >> 23];
}

// Begins this thread's watch, or with null ends it.
SIMPLER_CALLEE void simpler_set_watch(simpler_watch *watch) {
    simpler_watcher *row = simpler_own_row();
    uintptr_t holder = 0;
    simpler_thread_watch = watch;
    if (watch) {
        if (__atomic_compare_exchange_n(&row->thread, &holder, simpler_thread(), 0, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
            row->watch = watch;
    } else if (__atomic_load_n(&row->thread, __ATOMIC_RELAXED) == simpler_thread()) {
        __atomic_store_n(&row->thread, 0, __ATOMIC_RELEASE);
    }
}

// The linker defines this if the source has a `dcci` of its own, which is taken to write all back.
SIMPLER_PRIVATE void simpler_hides_dcci(void);

SIMPLER_CALLEE void simpler_end_watch(void) {
    simpler_watch *watch = simpler_thread_watch;
    if (watch && simpler_hides_dcci) watch->access(watch->context, 0, 0, SIMPLER_PLAIN_WRITE_BACK, 0);
    simpler_set_watch(NULL);
}

// The compiler takes its callbacks to throw nothing, so a kernel that must stop leaves by a jump.
SIMPLER_PART void simpler_tell(simpler_watch *watch, uintptr_t address, size_t bytes, uint32_t kind, uintptr_t site) {
    if (address >= (uintptr_t)__builtin_frame_address(0) && address + bytes <= watch->stack_end && address < watch->stack_end &&
        kind < SIMPLER_PLAIN_WRITE_BACK)
        return;
    if (watch->access(watch->context, address, bytes, kind, site) != 0) longjmp(simpler_current->exit, 1);
}

SIMPLER_CALLEE __attribute__((noinline)) void
simpler_touch_slowly(uintptr_t address, size_t bytes, uint32_t kind, uintptr_t site, simpler_watch *watch) {
    if (!watch) watch = simpler_thread_watch;
    if (watch && !watch->is_muted) simpler_tell(watch, address, bytes, kind, site);
}

// Whether any byte, or any pair of a wider value, is poison.
SIMPLER_PART int simpler_shows_poison(uintptr_t address, size_t bytes) {
    if (bytes == 1) return *(const volatile uint8_t *)address == (address & 1 ? 0x7F : 0xFA);
    const uint64_t ones = 0x0001000100010001;
    const uint64_t value = bytes == 2 ? *(const volatile uint16_t *)address :
                           bytes == 4 ? *(const volatile uint32_t *)address :
                                        *(const volatile uint64_t *)address;
    const uint64_t rest = value ^ ones * 0x7FFA;
    return ((rest - ones) & ~rest & ones << 15) != 0;
}

// An access of 1, 2, 4 or 8 bytes.
SIMPLER_PART void simpler_touch(const volatile void *pointer, size_t bytes, uint32_t kind, uintptr_t site) {
    const uintptr_t address = (uintptr_t)pointer;
    const simpler_watcher *row = simpler_own_row();
    simpler_watch *watch = NULL;
    if (SIMPLER_LIKELY(__atomic_load_n(&row->thread, __ATOMIC_RELAXED) == simpler_thread())) {
        watch = row->watch;
        if (watch->is_muted) return;
        const simpler_window *window = &watch->windows[((site >> 3) + kind * 128) & 255];
        const uint64_t offset = address - window->start;
        const int is_read = kind != SIMPLER_PLAIN_STORE && kind != SIMPLER_PLAIN_VOLATILE_STORE;
        if (SIMPLER_LIKELY(window->key == (site << 8 | kind << 4 | bytes) && offset < window->bytes && offset % bytes == 0) &&
            SIMPLER_LIKELY(!(is_read && window->may_be_unwritten && simpler_shows_poison(address, bytes)))) {
            if (window->marks) window->marks[offset / bytes / 64] |= (uint64_t)1 << offset / bytes % 64;
            return;
        }
    }
    simpler_touch_slowly(address, bytes, kind, site, watch);
}

SIMPLER_CALLEE __attribute__((noinline)) void
simpler_touch_range(const volatile void *pointer, size_t bytes, uint32_t kind, uintptr_t site) {
    const simpler_watcher *row = simpler_own_row();
    const int is_listed = __atomic_load_n(&row->thread, __ATOMIC_RELAXED) == simpler_thread();
    switch (bytes) {
    case 0: return;
    case 1: simpler_touch(pointer, 1, kind, site); return;
    case 2: simpler_touch(pointer, 2, kind, site); return;
    case 4: simpler_touch(pointer, 4, kind, site); return;
    case 8: simpler_touch(pointer, 8, kind, site); return;
    default: simpler_touch_slowly((uintptr_t)pointer, bytes, kind, site, is_listed ? row->watch : NULL);
    }
}

#define SIMPLER_SIZED(name, kind) \
    SIMPLER_CALLEE void __tsan_##name##1(void *at) { simpler_touch(at, 1, kind, SIMPLER_SITE); } \
    SIMPLER_CALLEE void __tsan_##name##2(void *at) { simpler_touch(at, 2, kind, SIMPLER_SITE); } \
    SIMPLER_CALLEE void __tsan_##name##4(void *at) { simpler_touch(at, 4, kind, SIMPLER_SITE); } \
    SIMPLER_CALLEE void __tsan_##name##8(void *at) { simpler_touch(at, 8, kind, SIMPLER_SITE); } \
    SIMPLER_CALLEE void __tsan_##name##16(void *at) { \
        simpler_touch_range(at, 8, kind, SIMPLER_SITE); \
        simpler_touch_range((char *)at + 8, 8, kind, SIMPLER_SITE); \
    }

SIMPLER_SIZED(read, SIMPLER_PLAIN_LOAD)
SIMPLER_SIZED(write, SIMPLER_PLAIN_STORE)
SIMPLER_SIZED(volatile_read, SIMPLER_PLAIN_VOLATILE_LOAD)
SIMPLER_SIZED(volatile_write, SIMPLER_PLAIN_VOLATILE_STORE)
#ifdef __clang__
SIMPLER_SIZED(unaligned_read, SIMPLER_PLAIN_LOAD)
SIMPLER_SIZED(unaligned_write, SIMPLER_PLAIN_STORE)
SIMPLER_SIZED(unaligned_volatile_read, SIMPLER_PLAIN_VOLATILE_LOAD)
SIMPLER_SIZED(unaligned_volatile_write, SIMPLER_PLAIN_VOLATILE_STORE)
#endif

SIMPLER_CALLEE void __tsan_read_range(void *at, long bytes) { simpler_touch_range(at, bytes, SIMPLER_PLAIN_LOAD, SIMPLER_SITE); }
SIMPLER_CALLEE void __tsan_write_range(void *at, long bytes) { simpler_touch_range(at, bytes, SIMPLER_PLAIN_STORE, SIMPLER_SITE); }
SIMPLER_CALLEE void __tsan_init(void) {}
SIMPLER_CALLEE void __tsan_vptr_read(void *at) { (void)at; }
SIMPLER_CALLEE void __tsan_vptr_update(void *at, void *value) { (void)at, (void)value; }
SIMPLER_CALLEE void __tsan_atomic_signal_fence(int order) { (void)order; }

SIMPLER_CALLEE void __tsan_atomic_thread_fence(int order) {
    if (order != __ATOMIC_RELAXED) simpler_touch_slowly(0, 0, SIMPLER_PLAIN_FENCE, SIMPLER_SITE, NULL);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

#define SIMPLER_UPDATE(bits, name, builtin) \
    SIMPLER_CALLEE uint##bits##_t __tsan_atomic##bits##_##name(volatile void *at, uint##bits##_t value, int order) { \
        simpler_touch_range(at, bits / 8, order == __ATOMIC_RELAXED ? SIMPLER_PLAIN_ADD : SIMPLER_PLAIN_EXCHANGE, SIMPLER_SITE); \
        return builtin((volatile uint##bits##_t *)at, value, __ATOMIC_SEQ_CST); \
    }

#define SIMPLER_SWAP(bits, expected) \
    (void)failure; \
    simpler_touch_range(at, bits / 8, order == __ATOMIC_RELAXED ? SIMPLER_PLAIN_ADD : SIMPLER_PLAIN_EXCHANGE, SIMPLER_SITE); \
    const int has_swapped = __atomic_compare_exchange_n( \
        (volatile uint##bits##_t *)at, (uint##bits##_t *)(expected), value, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST \
    );

#ifdef __cplusplus
#define SIMPLER_BOOLEAN bool
#else
#define SIMPLER_BOOLEAN _Bool
#endif

#define SIMPLER_COMPARE(bits, strength) \
    SIMPLER_CALLEE SIMPLER_BOOLEAN __tsan_atomic##bits##_compare_exchange_##strength( \
        volatile void *at, void *expected, uint##bits##_t value, int order, int failure \
    ) { \
        SIMPLER_SWAP(bits, expected) return has_swapped; \
    }

#define SIMPLER_ATOMICS(bits) \
    SIMPLER_CALLEE uint##bits##_t __tsan_atomic##bits##_load(const volatile void *at, int order) { \
        (void)order; \
        simpler_touch_range(at, bits / 8, SIMPLER_PLAIN_ACQUIRE, SIMPLER_SITE); \
        return __atomic_load_n((const volatile uint##bits##_t *)at, __ATOMIC_SEQ_CST); \
    } \
    SIMPLER_CALLEE void __tsan_atomic##bits##_store(volatile void *at, uint##bits##_t value, int order) { \
        (void)order; \
        simpler_touch_range(at, bits / 8, SIMPLER_PLAIN_RELEASE, SIMPLER_SITE); \
        __atomic_store_n((volatile uint##bits##_t *)at, value, __ATOMIC_SEQ_CST); \
    } \
    SIMPLER_CALLEE uint##bits##_t __tsan_atomic##bits##_compare_exchange_val( \
        volatile void *at, uint##bits##_t expected, uint##bits##_t value, int order, int failure \
    ) { \
        SIMPLER_SWAP(bits, &expected)(void) has_swapped; \
        return expected; \
    } \
    SIMPLER_COMPARE(bits, strong) \
    SIMPLER_COMPARE(bits, weak) \
    SIMPLER_UPDATE(bits, exchange, __atomic_exchange_n) \
    SIMPLER_UPDATE(bits, fetch_add, __atomic_fetch_add) \
    SIMPLER_UPDATE(bits, fetch_sub, __atomic_fetch_sub) \
    SIMPLER_UPDATE(bits, fetch_and, __atomic_fetch_and) \
    SIMPLER_UPDATE(bits, fetch_or, __atomic_fetch_or) \
    SIMPLER_UPDATE(bits, fetch_xor, __atomic_fetch_xor) \
    SIMPLER_UPDATE(bits, fetch_nand, __atomic_fetch_nand)

SIMPLER_ATOMICS(8)
SIMPLER_ATOMICS(16)
SIMPLER_ATOMICS(32)
SIMPLER_ATOMICS(64)

// The linker sends the calls of these three here, and the compiler is told to inline none.
void *__real_memmove(void *, const void *, size_t);
void *__real_memset(void *, int, size_t);

#define SIMPLER_COPY(name) \
    SIMPLER_CALLEE void *name(void *to, const void *from, size_t bytes) { \
        simpler_touch_range(from, bytes, SIMPLER_PLAIN_LOAD, SIMPLER_SITE); \
        simpler_touch_range(to, bytes, SIMPLER_PLAIN_STORE, SIMPLER_SITE); \
        return __real_memmove(to, from, bytes); \
    }
#define SIMPLER_FILL(name) \
    SIMPLER_CALLEE void *name(void *to, int value, size_t bytes) { \
        simpler_touch_range(to, bytes, SIMPLER_PLAIN_STORE, SIMPLER_SITE); \
        return __real_memset(to, value, bytes); \
    }

SIMPLER_COPY(__wrap_memcpy)
SIMPLER_COPY(__wrap_memmove)
SIMPLER_FILL(__wrap_memset)
#ifdef __clang__
SIMPLER_COPY(__tsan_memcpy)
SIMPLER_COPY(__tsan_memmove)
SIMPLER_FILL(__tsan_memset)
#else
#ifdef __cplusplus
#define SIMPLER_NO_THROW noexcept
#else
#define SIMPLER_NO_THROW
#endif
#define SIMPLER_ASSIGN(bits) \
    if (__builtin_constant_p(bytes) && bytes == bits / 8) { \
        typedef uint##bits##_t __attribute__((may_alias, aligned(1))) any; \
        *(any *)to = *(const any *)from; \
        return to; \
    }

// Kernels cast bits with `memcpy`. As an assignment, it is checked in memory and free between local variables.
extern inline __attribute__((always_inline, gnu_inline)) void *memcpy(void *to, const void *from, size_t bytes) SIMPLER_NO_THROW {
    SIMPLER_ASSIGN(16) SIMPLER_ASSIGN(32) SIMPLER_ASSIGN(64) return __wrap_memcpy(to, from, bytes);
}

#define __builtin_memcpy(...) memcpy(__VA_ARGS__)
#define __builtin_memmove(...) memmove(__VA_ARGS__)
#define __builtin_memset(...) memset(__VA_ARGS__)
#endif

#ifdef __cplusplus
}
#endif
