// y = x * x + offset, for one row.
#include <simpler/kernel.h>

SIMPLER_KERNEL {
    __gm__ const simpler_tensor *row = simpler_tensor_arg(args, 0);
    __gm__ const float *x = SIMPLER_DATA(float, row);
    __gm__ float *y = SIMPLER_DATA(float, simpler_tensor_arg(args, 1));
    const float offset = simpler_as_float(simpler_scalar_arg(args, 2));

    for (uint32_t i = 0; i < row->shape[1]; ++i) y[i] = x[i] * x[i] + offset;
    simpler_write_back(args);
}
