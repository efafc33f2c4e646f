// Takes as many nanoseconds of the virtual clock as the first word of its input says.
#include <simpler/kernel.h>

SIMPLER_KERNEL {
    simpler_declare_cost(SIMPLER_DATA(uint32_t, simpler_tensor_arg(args, 0))[0]);
    SIMPLER_DATA(float, simpler_tensor_arg(args, 1))[0] = 1;
}
