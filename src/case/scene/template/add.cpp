// y += x, for one row.
#include <simpler/kernel.h>

SIMPLER_KERNEL {
    __gm__ const simpler_tensor *row = simpler_tensor_arg(args, 0);
    __gm__ const float *x = SIMPLER_DATA(float, row);
    __gm__ float *y = SIMPLER_DATA(float, simpler_tensor_arg(args, 1));

    simpler_enter(SIMPLER_PIPE_VECTOR, SIMPLER_OPERATIONS, row->shape[1]);
    for (uint32_t i = 0; i < row->shape[1]; ++i) y[i] += x[i];
    simpler_leave();
    simpler_write_back(args);
}
