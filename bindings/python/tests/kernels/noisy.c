// Has a variable of its own, and a line that prints.
#include <simpler/kernel.h>

int calls;

SIMPLER_KERNEL {
    if (++calls < 0) puts("never");
}
