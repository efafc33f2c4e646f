// For an orchestration that reaches a tensor's memory through a pointer.
#pragma once

#include <cstddef>
#include <cstdint>

// Writes the lines of a range back to memory, and drops them from the cache.
inline void cache_flush_range([[maybe_unused]] const void *start, [[maybe_unused]] size_t bytes) {
#ifdef __aarch64__
    const uintptr_t first = reinterpret_cast<uintptr_t>(start);
    for (uintptr_t line = first / 64 * 64; line < first + bytes; line += 64) {
        asm volatile("dc civac, %0" : : "r"(line) : "memory");
    }
    asm volatile("dsb sy" : : : "memory");
#else
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

// A process cannot drop a line without writing it back.
inline void cache_invalidate_range(const void *start, size_t bytes) { cache_flush_range(start, bytes); }
