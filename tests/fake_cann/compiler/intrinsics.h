// What CANN's compiler builds in, for a CPU. The core loop's intrinsics call hooks of whoever loads
// it. A kernel is copied to the device as bare code and can call nothing, so its own are inline.
#pragma once

#include <cstddef>
#include <cstdint>

#define __CCE_AICORE__ 220
#define __aicore__
#define __global__ __attribute__((visibility("default")))
#ifdef __clang__
#define __gm__ __attribute__((address_space(1)))
#define __ubuf__ __attribute__((address_space(6)))
#else
#define __gm__
#define __ubuf__
#endif
#define block_local gnu::section(".bl_uninit")
#define __simd_vf__
#define __simt_vf__
#define LAUNCH_BOUND(threads)
#define STANDIN_INLINE static inline __attribute__((always_inline))

enum cache_extent_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum cache_action_t { CACHELINE_ALL, CACHELINE_OUT = 2 };
enum mem_dsb_t { DSB_ALL };

#ifdef STANDIN_KERNEL

STANDIN_INLINE void dsb(mem_dsb_t) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
STANDIN_INLINE void dcci(const __gm__ void *, cache_extent_t, cache_action_t = CACHELINE_ALL) { dsb(DSB_ALL); }

STANDIN_INLINE uint64_t get_sys_cnt() {
#ifdef __aarch64__
    uint64_t cycles;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(cycles));
    return cycles;
#else
    uint64_t time[2], call = 228;  // clock_gettime(CLOCK_MONOTONIC)
    __asm__ volatile("syscall" : "+a"(call), "=m"(time) : "D"(1), "S"(time) : "rcx", "r11");
    return (time[0] * 1000000000 + time[1]) / STANDIN_NANOS_PER_CYCLE;
#endif
}

#else

extern "C" {
uint64_t standin_command(), standin_core_id(), standin_counter();
uint64_t standin_block_index(), standin_block_count(), standin_subblock_id(), standin_subblock_count();
void standin_set_cond(uint64_t), standin_set_sync_base(uint64_t);
uint64_t standin_control();
void standin_set_control(uint64_t);
int32_t standin_load_register(int32_t *base, int16_t offset);
void standin_dcci(const void *, int entire, int write_back), standin_dsb();
// Only a loader that models the pipes has this.
__attribute__((weak)) void standin_drain_pipes();
}

#define get_block_idx standin_block_index
#define get_block_num standin_block_count
#define get_coreid standin_core_id
#define get_ctrl standin_control
#define get_subblockdim standin_subblock_count
#define get_subblockid standin_subblock_id
#define get_sys_cnt standin_counter
#define ld_dev standin_load_register
#define set_ctrl standin_set_control
#define set_cond standin_set_cond
#define set_ffts_base_addr standin_set_sync_base

enum pipe_t { PIPE_ALL = 6 };

STANDIN_INLINE void pipe_barrier(pipe_t) {
    if (standin_drain_pipes) standin_drain_pipes();
}
STANDIN_INLINE void dsb(mem_dsb_t) { standin_dsb(); }
STANDIN_INLINE void dcci(const __gm__ void *line, cache_extent_t extent, cache_action_t action = CACHELINE_ALL) {
    standin_dcci((const void *)line, extent == ENTIRE_DATA_CACHE, action == CACHELINE_OUT);
}

namespace cce {
struct dim3 {
    unsigned x, y, z;
};

// The loop only mentions the vector modes, and must never enter one.
template <auto function, typename... Arguments>
void async_invoke(dim3, Arguments... arguments) {
    static_assert(sizeof(decltype(function(arguments...)) *) != 0, "the function takes these arguments");
    __builtin_trap();
}
}  // namespace cce
[[maybe_unused]] constexpr cce::dim3 threadIdx{};

// The loop's one line of assembly reads DATA_MAIN_BASE into `value`.
#pragma GCC system_header
#define __asm__
#define volatile(...) value = standin_command()

#endif
