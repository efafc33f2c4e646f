// Prints a line, and then follows a bad pointer.
#include <simpler/kernel.h>

SIMPLER_KERNEL {
    puts("about to stray");
    *(volatile int *)0xdead00000 = 1;
}
