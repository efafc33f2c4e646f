// An AICPU entry that does whatever its arguments say.
#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "toy.h"

static volatile u32 &at(u64 address) { return *reinterpret_cast<volatile u32 *>(address); }

template <class Function> static Function *found(const char *name) {
    return reinterpret_cast<Function *>(dlsym(RTLD_DEFAULT, name));
}

// No thread passes until all six are there, so they must run at once.
static void serve(Board &board) {
    u64 turn = __atomic_fetch_add(&board.arrived, 1, __ATOMIC_SEQ_CST);
    board.cpus[turn] = sched_getcpu();
    while (__atomic_load_n(&board.arrived, __ATOMIC_ACQUIRE) < 6) sched_yield();
    CoreReport &core = board.cores[turn];
    while (!__atomic_load_n(&core.done, __ATOMIC_ACQUIRE)) sched_yield();
    u64 window = board.windows[core.id & 0xfff];
    if (!board.a5) at(window + 0x18) = 0xE;
    at(window + (board.a5 ? 0xD0 : 0xA0)) = GO;
    while (at(window + (board.a5 ? 0x5108 : 0x4C8)) != FINISHED) sched_yield();
    if (!board.a5 && board.act != CoreAct::ServeAndReturn) at(window + 0x18) = 0xF;
    __atomic_store_n(&core.released, 1, __ATOMIC_RELEASE);
}

static void log_both_levels() {
    auto record = found<void(int, int, const char *, ...)>("DlogRecord");
    auto enabled = found<int(int, int)>("CheckLogLevel");
    record(36, 3, "[toy.cpp:1]info is %s", enabled(36, 1) ? "on" : "off");
    record(36, 1, "[toy.cpp:2]a detail");
}

static bool files_work() {
    const char *library = "/usr/lib64/aicpu_kernels/0/aicpu_kernels_device/libtoy.so";
    return mkdir("/usr/lib64/aicpu_kernels/1", 0755) == 0 &&
           mkdir("/usr/lib64/aicpu_kernels/../toy", 0755) != 0 && dlopen(library, RTLD_LAZY) &&
           unlink(library) == 0 && unlink(library) != 0;
}

static u32 recurse(volatile u32 depth) { return depth ? recurse(depth + 1) + depth : 0; }

extern "C" u32 toy_entry(const CpuArgs *args) {
    auto *result = reinterpret_cast<int64_t *>(args->result);
    auto device_info = found<int(u32, int, int, int64_t *)>("halGetDeviceInfo");
    switch (args->act) {
        case CpuAct::Serve: serve(*reinterpret_cast<Board *>(args->address)); break;
        case CpuAct::Peek: *result = at(args->address); break;
        case CpuAct::Poke: at(args->address) = args->value; break;
        case CpuAct::Mask: return device_info(args->value, 1, 8, result);
        case CpuAct::Log: log_both_levels(); break;
        case CpuAct::Files: return !files_work();
        case CpuAct::Fail: return 1;
        case CpuAct::Abort: *result = args->value; abort();
        case CpuAct::Overflow: return recurse(1);
        case CpuAct::Hang: for (;;) sched_yield();
    }
    return 0;
}
