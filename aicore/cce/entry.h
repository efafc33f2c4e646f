// The entry of the core image. The file that includes it defines `serve`. That file is compiled once
// for the AICs and once for the AIVs, with SIMPLER_CHIP set to a2a3 or a5, and the two are linked.
#pragma once

#include <simpler/kernel.h>

#ifdef __DAV_VEC__
#define KIND_NAME aiv
#define KIND SIMPLER_KIND_AIV
#else
#define KIND_NAME aic
#define KIND SIMPLER_KIND_AIC
#endif

// CANN reads the tiling key and the kind from the end of the name, and the host reads the rest.
#define JOIN(chip, stamp, kind) simpler_##chip##_##stamp##_0_mix_##kind
#define ENTRY(chip, stamp, kind) JOIN(chip, stamp, kind)

// An image has such a name once for each kind of core.
#define JOIN_KIND(name, kind) simpler_core_##name##_##kind
#define WITH_KIND(name, kind) JOIN_KIND(name, kind)
#define NAMED(name) WITH_KIND(name, KIND_NAME)

// A kernel's block-local variables lie where the image's own do, so the image's are only room for
// them. The loader refuses a kernel that needs more. Both kinds together take 64 bytes, about what is
// known to fit in the area that the compiler sets aside.
[[block_local]] uint64_t NAMED(kernel_locals)[4];

namespace {

using KernelEntry = void (*)(__gm__ int64_t *);

SIMPLER_INLINE uint32_t command() {
    uint64_t value;
    __asm__ volatile("MOV %0, DATA_MAIN_BASE\n" : "=l"(value));
    return static_cast<uint32_t>(value);
}

SIMPLER_INLINE uint32_t core_index() {
#ifdef __DAV_VEC__
    return get_block_num() + get_block_idx() * get_subblockdim() + get_subblockid();
#else
    return get_block_idx();
#endif
}

// Runs the resident loop of core `index`, until the core is released.
SIMPLER_INLINE void serve(__gm__ uint8_t *arena, uint32_t index);

}  // namespace

#if defined(SIMPLER_A5) && defined(__DAV_VEC__)
// An a5 gives a launch only the vector modes that the compiler saw its entry use, and kernels may
// use both. Linkage, types and operations are those known to get both modes on silicon. CANN would
// register a global SIMT function as a second kernel, and clang drops a local one's constant argument.
static __simt_vf__ LAUNCH_BOUND(1024) __aicore__ void use_simt(__gm__ uint32_t *words) {
    words[threadIdx.x] = threadIdx.x;
}

__simd_vf__ __aicore__ void use_simd(__ubuf__ uint32_t *words) { words[0] += 1; }
#endif

extern "C" __global__ __aicore__ void ENTRY(SIMPLER_CHIP, SIMPLER_STAMP, KIND_NAME)(__gm__ uint8_t *arena) {
    // Every run has its arena at the same address, so lines of the last may be here still.
    dcci(arena, ENTIRE_DATA_CACHE);
    [[maybe_unused]] const uint64_t sync_base = reinterpret_cast<__gm__ simpler_run *>(arena)->sync_base;
#ifndef SIMPLER_A5
    set_ffts_base_addr(sync_base);
#elif defined(__DAV_VEC__)
    if (sync_base != 0) {  // Never, on this chip.
        cce::async_invoke<use_simt>(cce::dim3{1, 1, 1}, reinterpret_cast<__gm__ uint32_t *>(arena));
        use_simd((__ubuf__ uint32_t *)0);
    }
#endif
    NAMED(kernel_locals)[0] = 0;  // So that the compiler sees the entry use block-local storage.
    serve(arena, core_index());
}
