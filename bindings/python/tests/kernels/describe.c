// Writes what it sees of its input as 64-bit words: the type, the rank, the first length, the first byte, and a scalar.
#include <simpler/kernel.h>

SIMPLER_KERNEL {
    const simpler_tensor *from = simpler_tensor_arg(args, 0);
    uint64_t *to = SIMPLER_DATA(uint64_t, simpler_tensor_arg(args, 1));
    to[0] = from->data_type;
    to[1] = from->rank;
    to[2] = from->shape[0];
    to[3] = *SIMPLER_DATA(uint8_t, from);
    to[4] = simpler_scalar_arg(args, 2);
}
