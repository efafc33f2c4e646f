// Writes a byte to one pipe, waits for a byte from another, and then sets the first float of its output to 1.
#include <simpler/kernel.h>
#include <unistd.h>

SIMPLER_KERNEL {
    char byte = 0;
    if (write((int)simpler_scalar_arg(args, 2), &byte, 1) == 1 && read((int)simpler_scalar_arg(args, 3), &byte, 1) == 1)
        *SIMPLER_DATA(float, simpler_tensor_arg(args, 1)) = 1;
}
