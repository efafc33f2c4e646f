// The cores' PMUs. One that is set up as documented counts each selector's own value, once for a
// kernel, so that whoever reads the counts sees which events were selected.
#include "device.h"

namespace fake {

struct Unit {
    u32 control, counters, count, selectors, total, limits;
};

constexpr Unit A2A3_UNIT{0x200, 0x210, 8, 0x1280, 0x250, 0x2A0};
constexpr Unit A5_UNIT{0x4200, 0x4210, 10, 0x2500, 0x4260, 0x42A0};
constexpr u32 A5_SECOND_CONTROL = 0x2400, TOTAL_CYCLES = 100000;

static thread_local u64 control = 0x100;

static u32 &pmu_register(u32 offset) {
    u32 window = chip.cluster_of(self->block) + (chip.a5 ? 0 : PMU_WINDOWS);
    return *core_register(window, self->sub, offset);
}

static void count_kernel() {
    const Unit &unit = chip.a5 ? A5_UNIT : A2A3_UNIT;
    bool is_enabled = pmu_register(unit.control) == 7 && (!chip.a5 || pmu_register(A5_SECOND_CONTROL) == 1);
    for (u32 word = 0; word < 4; ++word) is_enabled &= pmu_register(unit.limits + 4 * word) == (word < 2 ? 0 : ~0u);
    if (!is_enabled) return violation("a core counted a kernel on a PMU that is not enabled");
    // The firmware is always asked how busy the cores are, and that disables an unguarded PMU.
    if (!chip.a5 && !self->task->work.has_profile_channel) return;
    for (u32 index = 0; index < unit.count; ++index) {
        u32 offset = index == 9 ? 0x4254 : unit.counters + 8 * index;
        pmu_register(offset) = pmu_register(unit.selectors + 4 * index);
    }
    pmu_register(unit.total) = TOTAL_CYCLES;
    pmu_register(unit.total + 4) = 0;
}

}  // namespace fake

using namespace fake;

EXPORT u64 standin_control() { return control; }

EXPORT void standin_set_control(u64 value) {
    if ((value ^ control) > 1) violation("a core changed more of CTRL than the PMU's bit");
    if (control & ~value & 1) count_kernel();
    control = value;
}

EXPORT int standin_load_register(int *base, short offset) {
    if (!chip.a5 || offset < -2048 || offset > 2047) violation("ld_dev is for a5, with a 12-bit offset");
    return __atomic_exchange_n(base + offset / 4, 0, __ATOMIC_ACQ_REL);
}
