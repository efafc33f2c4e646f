// Divides one row by its sum, and multiplies it by a scalar.
#include <simpler/kernel.h>

SIMPLER_KERNEL {
    __gm__ const simpler_tensor *row = simpler_tensor_arg(args, 0);
    const float sum = *SIMPLER_DATA(float, simpler_tensor_arg(args, 1));
    const float factor = simpler_as_float(simpler_scalar_arg(args, 3)) / sum;
    __gm__ float *out = SIMPLER_DATA(float, simpler_tensor_arg(args, 2));
    simpler_enter(SIMPLER_PIPE_VECTOR, SIMPLER_OPERATIONS, row->shape[1]);
    for (uint32_t i = 0; i < row->shape[1]; ++i) out[i] = factor * SIMPLER_DATA(float, row)[i];
    simpler_leave();
    simpler_write_back(args);
}
