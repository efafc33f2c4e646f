// The AICores: a thread for each, and the hooks that stand for their intrinsics.
#include <dlfcn.h>

#include "device.h"

namespace fake {

constexpr u32 FAST_PATH = 0x18, FAST_PATH_OPEN = 0xE;

static u32 *register_of(const Thread &core, u32 offset) {
    return core_register(chip.cluster_of(core.block), core.sub, offset);
}

static u64 read_register(u32 offset) {
    return __atomic_load_n(register_of(*self, offset), __ATOMIC_ACQUIRE);
}

static u64 read_command() {
    if (!chip.a5 && read_register(FAST_PATH) != FAST_PATH_OPEN) return 0;
    u64 low = read_register(chip.command_offset);
    return low | read_register(chip.command_offset + 4) << 32;
}

bool load_cores(Task &task) {
    std::string path = std::string(disk) + "/" + task.work.library;
    void *image = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    for (int kind : {0, 1}) {
        task.core_entries[kind] = image ? dlsym(image, task.work.entries[kind]) : nullptr;
        if (task.core_entries[kind]) continue;
        fail(task, MEMORY_ALLOCATION, "the AICore module does not load: %s", dlerror());
        return false;
    }
    return true;
}

void place_cores(Task &task) {
    task.threads = std::vector<Thread>(3 * task.work.blocks);
    u32 index = 0;
    for (Thread &core : task.threads) {
        core.block = index / 3;
        core.sub = index++ % 3;
        if (!chip.a5) memset(register_of(core, chip.command_offset), 0, 8);
    }
}

void run_core(Thread &core) {
    void *argument;
    memcpy(&argument, core.task->work.args, sizeof argument);
    reinterpret_cast<void (*)(void *)>(core.task->core_entries[core.sub != 0])(argument);
    // On silicon the run is right all the same, and a later launch on this core may hang.
    if (!chip.a5 && read_register(FAST_PATH) == FAST_PATH_OPEN) {
        violation("a core returned before its fast path was closed");
    }
}

}  // namespace fake

using namespace fake;

EXPORT u64 standin_command() {
    static thread_local u64 last, changes;
    if (read_command() == last) idle(changes);
    u64 command = read_command();
    changes += command != last;
    return last = command;
}

EXPORT void standin_set_cond(u64 value) {
    if (!chip.a5 && !self->has_sync_base) {
        violation("a core wrote COND before it installed the hardware sync address");
        self->has_sync_base = true;
    }
    __atomic_store_n(register_of(*self, chip.cond_offset), u32(value), __ATOMIC_RELEASE);
    cond_writes++;
}

EXPORT void standin_set_sync_base(u64 address) {
    if (chip.a5) violation("a core installed a hardware sync address, which a5 does not have");
    else if (address != sync_base) violation("a core installed a wrong hardware sync address");
    self->has_sync_base = true;
}

EXPORT u64 standin_core_id() {
    return 0x5a5a5a5a5a5a5000 | chip.core_id(chip.cluster_of(self->block), self->sub);
}

EXPORT u64 standin_counter() { return counter(); }
EXPORT u64 standin_block_index() { return self->block; }
EXPORT u64 standin_block_count() { return self->task->work.blocks; }
EXPORT u64 standin_subblock_id() { return self->sub == 2; }
EXPORT u64 standin_subblock_count() { return self->sub ? 2 : 1; }
EXPORT void standin_dcci(const void *, int, int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
EXPORT void standin_dsb() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
