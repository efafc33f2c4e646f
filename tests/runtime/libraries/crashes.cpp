// An orchestration and a kernel, each of which fails in the way that its scalar names. Way 0 is not to.
#include <stdlib.h>
#include <unistd.h>

#include <simpler/kernel.h>
#include <simpler/orchestration.h>

static volatile int zero;

static int recurse(int depth) { volatile char frame[4000]; frame[0] = 1; return zero ? 0 : recurse(depth + 1) + frame[0]; }  // way 4

static void fail(int64_t way) {
    if (way == 1) *(volatile int *)0xdead00000 = 1;  // way 1
    if (way == 2) __builtin_trap();  // way 2
    if (way == 3) exit(3);  // way 3
    if (way == 4) recurse(0);
    if (way == 5) ((void (*)())(intptr_t)zero)();  // way 5
    if (way == 6) zero = strlen((const char *)(intptr_t)(zero + 0x5000));  // way 6
    if (way == 7) abort();  // way 7
    if (way == 8) throw 8;  // way 8
    if (way == 9) _exit(9);
    while (way == 10) pause();
}

// If the mark exists, the library crashes as it is loaded.
static const int is_loaded = access("/no such mark", F_OK) == 0 ? *(volatile int *)0xdead00000 : 1;  // at load

SIMPLER_KERNEL {
    const int64_t way = simpler_scalar_arg(args, 1);
    if (way == 11) printf("from the kernel\nand a part of a line");
    fail(way);
    *SIMPLER_DATA(float, simpler_tensor_arg(args, 0)) += is_loaded;
}

// Adds one to the first element in each of two tasks. The scalars are its own way, and the second task's.
SIMPLER_ORCHESTRATION(two_tasks) {
    for (int is_second = 0; is_second < 2; ++is_second) {
        simpler_task task = simpler_aiv(0);
        simpler_inout(&task, &simpler_run_tensor(0));
        simpler_add_scalar(&task, is_second ? simpler_run_scalar(1) : simpler_int(0));
        simpler_label(&task, is_second ? "second" : "first");
        simpler_submit(&task);
    }
    fail(simpler_run_scalar(0).bits);
}

// Adds to its tensor the buffer at the address that is its scalar, and clears that, all through pointers.
SIMPLER_ORCHESTRATION(direct) {
    float *other = (float *)simpler_run_scalar(0).bits;
    *SIMPLER_DATA(float, &simpler_run_tensor(0)) += *other;
    *other = 0;
}

// Stores its tensor's address in that tensor.
SIMPLER_ORCHESTRATION(locate) { *SIMPLER_DATA(uint64_t, &simpler_run_tensor(0)) = simpler_run_tensor(0).buffer_addr; }
