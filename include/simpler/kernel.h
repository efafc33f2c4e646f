// What a kernel for the AICores needs, in CCE C++. Only the `.text` of a kernel reaches the device,
// so all that it calls is inlined, and it has no data of its own.
#pragma once

#include "abi.h"

#ifndef __aicore__
#define __aicore__ [aicore]
#endif

#define SIMPLER_INLINE __aicore__ inline __attribute__((always_inline))
// Opens the definition of a kernel, whose arguments are `args`.
#define SIMPLER_KERNEL extern "C" __aicore__ void kernel_entry(__gm__ int64_t *args)

namespace simpler {

// A tensor argument whose elements are of type T, reached through the scalar unit's cache.
template <typename T>
struct Tensor {
    __gm__ simpler_tensor *view;
    __gm__ T *first;

    SIMPLER_INLINE explicit Tensor(int64_t argument)
        : view(reinterpret_cast<__gm__ simpler_tensor *>(argument)),
          first(reinterpret_cast<__gm__ T *>(view->buffer_addr) + view->start_offset) {}

    SIMPLER_INLINE uint64_t length(int axis) const { return view->shape[axis]; }

    // The element at `index` of the first axis and 0 of the others.
    SIMPLER_INLINE __gm__ T *at(uint64_t index) const { return first + index * view->strides[0]; }
};

// A scalar argument that was given as a 32-bit float.
SIMPLER_INLINE float as_float(int64_t argument) {
    union {
        uint32_t bits;
        float value;
    } scalar = {static_cast<uint32_t>(argument)};
    return scalar.value;
}

// Writes the scalar unit's stores back to memory. A kernel that made any ends with this.
SIMPLER_INLINE void write_back(__gm__ int64_t *args) {
    dcci(args, ENTIRE_DATA_CACHE, CACHELINE_OUT);
    dsb(static_cast<mem_dsb_t>(0));
}

}  // namespace simpler
