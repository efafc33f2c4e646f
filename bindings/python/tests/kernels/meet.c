// Writes a byte to one pipe, waits for a byte from another, and then sets the first float of its output to 1.
// Its scalars are a process, and that one's descriptors of the two pipes.
#include <fcntl.h>
#include <simpler/kernel.h>
#include <unistd.h>

static int open_pipe(int64_t *args, uint32_t index, int mode) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)simpler_scalar_arg(args, 2), (int)simpler_scalar_arg(args, index));
    return open(path, mode);
}

SIMPLER_KERNEL {
    const int arrive = open_pipe(args, 3, O_WRONLY), wait = open_pipe(args, 4, O_RDONLY);
    char byte = 0;
    if (write(arrive, &byte, 1) == 1 && read(wait, &byte, 1) == 1) *SIMPLER_DATA(float, simpler_tensor_arg(args, 1)) = 1;
    close(arrive);
    close(wait);
}
