// Adds up one row.
#include <simpler/kernel.h>

SIMPLER_KERNEL {
    __gm__ const simpler_tensor *row = simpler_tensor_arg(args, 0);
    float sum = 0;
    simpler_enter(SIMPLER_PIPE_VECTOR, SIMPLER_OPERATIONS, row->shape[1]);
    for (uint32_t i = 0; i < row->shape[1]; ++i) sum += SIMPLER_DATA(float, row)[i];
    simpler_leave();
    *SIMPLER_DATA(float, simpler_tensor_arg(args, 1)) = sum;
    simpler_write_back(args);
}
