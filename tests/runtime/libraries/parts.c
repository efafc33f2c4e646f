// The matrix core of each block leaves a number in its cluster's memory, and the vector cores store
// it. They find the hooks as the PTO library does.
#define _GNU_SOURCE
#include <dlfcn.h>

#include <simpler/kernel.h>

SIMPLER_KERNEL {
    void *(*shared)(uint64_t, size_t) = dlsym(RTLD_DEFAULT, "pto_sim_get_pipe_shared_state");
    uint32_t (*lane)(void) = dlsym(RTLD_DEFAULT, "pto_sim_get_subblock_id");
    float *pipe = shared(1 + simpler_block_index(args), sizeof(float));
#ifdef __DAV_CUBE__
    (void)lane;
    *pipe += 100 * simpler_block_count(args) + 10 * simpler_block_index(args);
    simpler_barrier();
#else
    simpler_barrier();
    SIMPLER_DATA(float, simpler_tensor_arg(args, 0))[2 * simpler_block_index(args) + simpler_lane(args)] = *pipe + lane();
#endif
}
