// The shape of the two chips, as both the host libraries and the device program see it.
#pragma once
#include <stdint.h>

namespace fake {

using u32 = uint32_t;
using u64 = uint64_t;

constexpr u64 MIB = 1 << 20;
constexpr u64 CORE_WINDOW = MIB;
constexpr u64 CLUSTER_WINDOW = 3 * CORE_WINDOW;
constexpr u32 DISABLED_A2A3_CLUSTER = 2;

enum HalCode {
    HAL_NO_DEVICE = 1,
    HAL_INVALID_DEVICE = 2,
    HAL_INVALID_VALUE = 3,
    HAL_BAD_PARAMETER = 8,
    HAL_IOCTL_FAILED = 17,
    HAL_PROCESS_EXIT = 42,
    HAL_NO_PROCESS = 62,
    HAL_NOT_SUPPORTED = 0xfffe,
};

struct Chip {
    bool a5;
    u32 physical_clusters, most_usable_clusters;
    u64 host_cpu_mask, cpu_pool;
    u64 ticks_per_us;
    u32 command_offset, cond_offset;

    // Never the block's own index, so that a runtime which confuses the two is caught.
    u32 cluster_of(u32 block) const {
        if (a5) return (block % 2 ? 0 : 18) + (block / 2 + 1) % 18;
        return block == 0 ? 3 : block == 1 ? 1 : (block + 2) % 25;
    }

    // `sub` is 0 for the AIC, and 1 or 2 for an AIV.
    u32 core_id(u32 cluster, u32 sub) const {
        if (!a5) return sub == 0 ? cluster : 25 + 2 * cluster + sub - 1;
        u32 die = cluster / 18, local = cluster % 18;
        return 54 * die + (sub == 0 ? local : 18 + 2 * local + sub - 1);
    }

    // `cpus` is the occupy mask, on which the host and the device of an a5 disagree.
    int hal_info(int module, int info, u64 cpus, int64_t *value) const {
        enum { SYSTEM = 0, AICPU = 1, AICORE = 4, VECTOR = 7 };
        enum { COUNT = 3, OS_MASK = 5, OCCUPY = 8, FUNCTION_OCCUPY = 21, DIES = 41 };
        if (!value) return HAL_INVALID_VALUE;
        if (module == AICPU && info == COUNT) *value = __builtin_popcountll(cpus);
        else if (module == AICPU && info == OS_MASK) *value = a5 ? 0x1 : 0x3;
        else if (module == AICPU && (info == OCCUPY || info == FUNCTION_OCCUPY)) *value = cpus;
        else if (module == AICORE && info == COUNT) *value = physical_clusters;
        else if (module == VECTOR && info == COUNT) *value = 2 * physical_clusters;
        else if ((module == SYSTEM || module == AICORE) && info == DIES) *value = a5 ? 2 : 1;
        else return HAL_NOT_SUPPORTED;
        return 0;
    }
};

constexpr Chip A2A3{false, 25, 24, 0xfc, 0xfc, 50, 0xA0, 0x4C8};
constexpr Chip A5{true, 36, 36, 0x1fe, 0x1f8, 1000, 0xD0, 0x5108};

}  // namespace fake
