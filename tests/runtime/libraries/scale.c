// Multiplies a matrix by a scalar.
#include <simpler/kernel.h>

SIMPLER_KERNEL {
    const simpler_tensor *x = simpler_tensor_arg(args, 0);
    const float factor = simpler_as_float(simpler_scalar_arg(args, 1));
    simpler_enter(SIMPLER_PIPE_VECTOR, SIMPLER_OPERATIONS, x->shape[0] * x->shape[1]);
    for (uint32_t row = 0; row < x->shape[0]; ++row) {
        for (uint32_t column = 0; column < x->shape[1]; ++column) {
            SIMPLER_DATA(float, x)[row * x->strides[0] + column * x->strides[1]] *= factor;
        }
    }
    simpler_leave();
    simpler_declare_cost(5000000);
    simpler_write_back(args);
}
