// out = a * x, for one row.
#include <simpler/kernel.h>

// `args` holds the task's tensors, and then its scalars.
SIMPLER_KERNEL {
    __gm__ const simpler_tensor *row = simpler_tensor_arg(args, 0);
    __gm__ const float *x = SIMPLER_DATA(float, row);
    __gm__ float *out = SIMPLER_DATA(float, simpler_tensor_arg(args, 1));
    const float a = simpler_as_float(simpler_scalar_arg(args, 2));

    // Marks are optional. They give --enable-pmu and core-swimlane their sections in the simulator.
    simpler_enter(SIMPLER_PIPE_VECTOR, SIMPLER_OPERATIONS, row->shape[1]);
    for (uint32_t i = 0; i < row->shape[1]; ++i) out[i] = a * x[i];
    simpler_leave();
    simpler_write_back(args);
}
