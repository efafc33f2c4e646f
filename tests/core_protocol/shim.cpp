// Passes the hooks of the stand-in compiler's intrinsics on to one function of the test's.
#include <cstdint>

static uint64_t (*hook)(const char *name, uint64_t a, uint64_t b);

#define GETTER(name) \
    uint64_t standin_##name() { return hook(#name, 0, 0); }

extern "C" {
void set_hook(decltype(hook) function) { hook = function; }

GETTER(command) GETTER(core_id) GETTER(counter)
GETTER(block_index) GETTER(block_count) GETTER(subblock_id) GETTER(subblock_count)

void standin_set_cond(uint64_t value) { hook("set_cond", value, 0); }
void standin_set_sync_base(uint64_t value) { hook("set_sync_base", value, 0); }
uint64_t standin_control() { return hook("control", 0, 0); }
void standin_set_control(uint64_t value) { hook("set_control", value, 0); }
int32_t standin_load_register(int32_t *base, int16_t offset) {
    return hook("load_register", reinterpret_cast<uint64_t>(base) + offset, 0);
}
void standin_drain_pipes() { hook("drain_pipes", 0, 0); }
void standin_dsb() { hook("dsb", 0, 0); }
void standin_dcci(const void *line, int entire, int) { hook("dcci", reinterpret_cast<uint64_t>(line), entire); }
}
