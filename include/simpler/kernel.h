// What a kernel needs: in C or C++ for the simulator, and in CCE C++ for the AICores. Only the
// `.text` of a kernel reaches an NPU, so all that it calls is inlined, and it has no data of its own.
#pragma once

#include "abi.h"

#if defined(__CCE__) || defined(__CCE_AICORE__)
#ifndef __aicore__
#define __aicore__ [aicore]
#endif
#define SIMPLER_IF_SIMULATED(...)
#else
#include "kernel_sim.h"
#define __aicore__
#define __gm__
// Keeps its argument in the simulator, and drops it on an NPU.
#define SIMPLER_IF_SIMULATED(...) __VA_ARGS__
#define SIMPLER_SIMULATED 1
#endif

// SIMPLER_KERNEL opens the definition of a kernel. Its `args` are the task's tensors, then its scalars.
#ifdef __cplusplus
#define SIMPLER_INLINE __aicore__ inline __attribute__((always_inline))
#define SIMPLER_KERNEL extern "C" __aicore__ void kernel_entry(__gm__ int64_t *args)
#else
#define SIMPLER_INLINE static inline
#define SIMPLER_KERNEL void kernel_entry(int64_t *args)
#endif

// The first element of a view. Its `strides` count elements from there.
#define SIMPLER_DATA(type, tensor) ((__gm__ type *)(tensor)->buffer_addr + (tensor)->start_offset)

// args[index] as a tensor. The simulator checks that it is one.
SIMPLER_INLINE __gm__ const simpler_tensor *simpler_tensor_arg(__gm__ int64_t *args, uint32_t index) {
    SIMPLER_IF_SIMULATED(simpler_check_arg(index, 1));
    return (__gm__ const simpler_tensor *)args[index];
}

// args[index] as the bits of a scalar. The simulator checks that it is one.
SIMPLER_INLINE int64_t simpler_scalar_arg(__gm__ int64_t *args, uint32_t index) {
    SIMPLER_IF_SIMULATED(simpler_check_arg(index, 0));
    return args[index];
}

// A scalar that was given as a 32-bit float.
SIMPLER_INLINE float simpler_as_float(int64_t bits) {
    union {
        uint32_t bits;
        float value;
    } scalar = {(uint32_t)bits};
    return scalar.value;
}

// Which of the task's blocks this is, from 0.
SIMPLER_INLINE int32_t simpler_block_index(__gm__ int64_t *args) {
    return ((__gm__ const simpler_block *)args[SIMPLER_BLOCK_ARG])->index;
}

SIMPLER_INLINE int32_t simpler_block_count(__gm__ int64_t *args) {
    return ((__gm__ const simpler_block *)args[SIMPLER_BLOCK_ARG])->count;
}

// Which vector core of its cluster this runs on, 0 or 1. On a matrix core it is 0.
SIMPLER_INLINE int32_t simpler_lane(__gm__ int64_t *args) {
    return ((__gm__ const simpler_context *)args[SIMPLER_CONTEXT_ARG])->lane;
}

typedef enum simpler_unit { SIMPLER_NOTHING, SIMPLER_BYTES, SIMPLER_OPERATIONS } simpler_unit;

// Begins a section on `pipe`, for the simulator's PMU and core swimlane. Sections may nest.
SIMPLER_INLINE void simpler_enter(simpler_pipe pipe, simpler_unit unit, uint64_t amount) {
    (void)pipe, (void)unit, (void)amount;
    SIMPLER_IF_SIMULATED(simpler_core()->enter(simpler_core()->core, pipe, unit, amount));
}

// Ends the innermost section.
SIMPLER_INLINE void simpler_leave(void) { SIMPLER_IF_SIMULATED(simpler_core()->leave(simpler_core()->core)); }

// Says how long the kernel would take on an NPU, for the simulator's virtual clock. Calls add up.
SIMPLER_INLINE void simpler_declare_cost(uint64_t nanos) {
    (void)nanos;
    SIMPLER_IF_SIMULATED(simpler_core()->declare_cost(simpler_core()->core, nanos));
}

// Writes the scalar unit's stores back to memory. A kernel that made any ends with this.
SIMPLER_INLINE void simpler_write_back(__gm__ int64_t *args) {
#ifdef SIMPLER_SIMULATED
    (void)args;
    simpler_wrote_back(NULL);
#else
    dcci(args, ENTIRE_DATA_CACHE, CACHELINE_OUT);
    dsb(static_cast<mem_dsb_t>(0));
#endif
}

#ifdef __cplusplus
namespace simpler {

// A tensor argument whose elements are of type T, reached through the scalar unit's cache.
template <typename T>
struct Tensor {
    __gm__ simpler_tensor *view;
    __gm__ T *first;

    SIMPLER_INLINE explicit Tensor(int64_t argument)
        : view(reinterpret_cast<__gm__ simpler_tensor *>(argument)), first(SIMPLER_DATA(T, view)) {}

    SIMPLER_INLINE uint64_t length(int axis) const { return view->shape[axis]; }

    // The element at `index` of the first axis and 0 of the others.
    SIMPLER_INLINE __gm__ T *at(uint64_t index) const { return first + index * view->strides[0]; }
};

SIMPLER_INLINE float as_float(int64_t argument) { return simpler_as_float(argument); }

SIMPLER_INLINE void write_back(__gm__ int64_t *args) { simpler_write_back(args); }

}  // namespace simpler
#endif
