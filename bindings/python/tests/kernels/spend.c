// to += from, in so many nanoseconds of the virtual clock.
#include <simpler/kernel.h>

SIMPLER_KERNEL {
    const simpler_tensor *from = simpler_tensor_arg(args, 0), *to = simpler_tensor_arg(args, 1);
    simpler_declare_cost(simpler_scalar_arg(args, 2));
    for (uint32_t i = 0; i < to->shape[0]; ++i) SIMPLER_DATA(float, to)[i] += SIMPLER_DATA(float, from)[i];
}
