// The simulator's side of kernel.h.
#pragma once

#include "shim.h"
#ifdef SIMPLER_SANITIZE
#include "sanitize.h"
#endif

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__DAV_CUBE__) && !defined(__DAV_VEC__)
SIMPLER_EXPORT uint32_t SIMPLER_KERNEL_KIND = SIMPLER_KIND_AIC;
#elif defined(__DAV_VEC__) && !defined(__DAV_CUBE__)
SIMPLER_EXPORT uint32_t SIMPLER_KERNEL_KIND = SIMPLER_KIND_AIV;
#endif

// Only a library that uses PTO defines this. It readies the thread for a kernel.
SIMPLER_PRIVATE void simpler_pto_begin(const simpler_core_table *core);

SIMPLER_EXPORT int32_t simpler_shim_kernel(const simpler_core_table *core, void (*entry)(void *), void *args) {
    if (core->size < sizeof *core) return -1;
    if (simpler_pto_begin) simpler_pto_begin(core);
    simpler_frame frame;
    frame.table = core, frame.runtime = core->core, frame.fail = core->fail;
#ifdef SIMPLER_SANITIZE
    simpler_set_watch((simpler_watch *)core->watch);
    simpler_guard(&frame, entry, args);
    simpler_end_watch();
#else
    simpler_guard(&frame, entry, args);
#endif
    return 0;
}

static inline const simpler_core_table *simpler_core(void) {
    return (const simpler_core_table *)simpler_current->table;
}

static inline void simpler_check_arg(uint32_t index, int is_tensor) {
    const uint32_t tensors = simpler_core()->tensors, scalars = simpler_core()->scalars;
    if (is_tensor ? index < tensors : index >= tensors && index < tensors + scalars) return;
    simpler_fail_at(
        SIMPLER_STATUS_FATAL, simpler_source_at("", 0),
        "it took args[%u] for a %s, but the task has %u tensors and %u scalars", index,
        is_tensor ? "tensor" : "scalar", tensors, scalars
    );
}

// Tells the sanitizer that the kernel has written back the line at `address`, or with null its whole cache.
static inline void simpler_wrote_back(const volatile void *address) {
    (void)address;
#ifdef SIMPLER_SANITIZE
    simpler_touch_slowly((uintptr_t)address, 0, SIMPLER_PLAIN_WRITE_BACK, 0, NULL);
#endif
}

// Waits for the other lanes of the block, or for all blocks if they start together.
static inline void simpler_barrier(void) { simpler_check(simpler_core()->barrier(simpler_core()->core)); }

// Memory that the cores of this cluster share under `key`. It is zero when the run starts.
static inline void *simpler_cluster_memory(uint64_t key, size_t bytes) {
    void *memory = simpler_core()->shared(simpler_core()->core, key, bytes);
    simpler_check(memory == NULL);
    return memory;
}

// The PTO library's CPU back end looks these up with dlsym, which searches the caller's own library.
SIMPLER_EXPORT uint32_t pto_sim_get_subblock_id(void) { return simpler_core()->lane; }

SIMPLER_EXPORT void *pto_sim_get_pipe_shared_state(uint64_t key, size_t bytes) {
    return simpler_cluster_memory(key, bytes);
}

#ifdef __cplusplus
}
#endif
