// libascend_hal.so
#include "../host/host.h"

using namespace fake;

struct WindowQuery {
    u32 type, device;
};

struct Window {
    u64 address, length;
};

struct MapInfo {
    u32 process, type, cluster, flag, reserved;
};

struct ChannelStart {
    u32 type, sample_period, real_time;
    const u32 *settings;
    u32 size;
};

constexpr u32 TASK_PROFILE_CHANNEL = 53;
constexpr u64 A2A3_CLUSTER_STRIDE = 8 * MIB;

static int user_of(u32 logical) { return int(logical - settings().devices); }

static Device &logical_device(u32 logical, int code) {
    int user = user_of(logical);
    if (user < 0 || user >= settings().devices) refuse(code, "%u is no logical id", logical);
    return device_of(user);
}

static Device &open_device(u32 logical) {
    Device &device = logical_device(logical, HAL_PROCESS_EXIT);
    if (device.references == 0) refuse(HAL_PROCESS_EXIT, "the device is not open");
    if (is_poisoned(device)) refuse(HAL_NO_PROCESS, "the device has faulted");
    return device;
}

static void ask_driver(Device &device, Request request) {
    try {
        ask(device, request);
    } catch (const Refusal &refusal) {
        refuse(HAL_NO_PROCESS, "%s", refusal.why.c_str());
    }
}

static string asking(u32 logical, int module, int info) {
    return text("device=%u module=%d info=%d", logical, module, info);
}

EXPORT int halGetDeviceInfo(u32 logical, int module, int info, int64_t *value) {
    return call(__func__, {user_of(logical)}, asking(logical, module, info), [&] {
        logical_device(logical, HAL_INVALID_DEVICE);
        const Chip &chip = settings().chip;
        int code = chip.hal_info(module, info, chip.host_cpu_mask, value);
        if (code) refuse(code, "no answer for module %d, info %d", module, info);
    });
}

EXPORT int drvDeviceGetPhyIdByIndex(u32 logical, u32 *physical) {
    return call(__func__, {user_of(logical)}, "logical=" + std::to_string(logical), [&] {
        logical_device(logical, HAL_INVALID_DEVICE);
        if (!physical) refuse(HAL_INVALID_VALUE, "there is no place for the id");
        *physical = logical + 32;
    });
}

EXPORT int halGetDeviceInfoByBuff(u32 logical, int module, int info, void *buffer, int *size) {
    return call(__func__, {user_of(logical)}, asking(logical, module, info), [&] {
        logical_device(logical, HAL_INVALID_DEVICE);
        if (!settings().has_cluster_query) refuse(HAL_NOT_SUPPORTED, "this driver has no such query");
        if (module != 4 || info != 8) refuse(HAL_NOT_SUPPORTED, "only the cluster bitmap is known");
        if (!buffer || !size || *size != 16) refuse(HAL_INVALID_VALUE, "the bitmap has 16 bytes");
        const Chip &chip = settings().chip;
        u64 bitmap[2] = {(u64{1} << chip.physical_clusters) - 1, 0};
        if (!chip.a5) bitmap[0] &= ~(u64{1} << DISABLED_A2A3_CLUSTER);
        memcpy(buffer, bitmap, sizeof bitmap);
    });
}

static Window map_all_clusters(Device &device, bool pmu) {
    u64 &base = device.register_bases[pmu], length = A2A3.physical_clusters * A2A3_CLUSTER_STRIDE;
    if (base) return {base, length};
    base = reserve_addresses(length);
    for (u64 cluster = 0; cluster < A2A3.physical_clusters; cluster++) {
        if (cluster == DISABLED_A2A3_CLUSTER) continue;
        u64 address = base + cluster * A2A3_CLUSTER_STRIDE;
        ask_driver(device, {Op::MapWindow, address, 0, cluster + (pmu ? PMU_WINDOWS : 0)});
    }
    return {base, length};
}

EXPORT int halMemCtl(int type, const WindowQuery *query, size_t size, Window *window,
                     size_t *window_size) {
    WindowQuery asked = query && size == sizeof *query ? *query : WindowQuery{};
    string details = text("device=%u type=%u", asked.device, asked.type);
    return call(__func__, {user_of(asked.device)}, details, [&] {
        if (settings().chip.a5) refuse(HAL_NOT_SUPPORTED, "a5 maps registers with halResMap");
        if (type != 0 || (asked.type != 2 && asked.type != 3) || !window) {
            refuse(HAL_INVALID_VALUE, "only control and PMU registers can be mapped");
        }
        *window = map_all_clusters(open_device(asked.device), asked.type == 3);
        if (window_size) *window_size = sizeof *window;
    });
}

// Apart from every address and handle; its low half is the cluster, which a leak report shows.
static u64 mapping_key(u32 logical, const MapInfo *info) {
    return u64{1} << 63 | u64{logical} << 32 | (info ? info->cluster : 0);
}

static void check_mapping(const MapInfo *info) {
    if (!settings().chip.a5) refuse(HAL_NOT_SUPPORTED, "a2a3 maps registers with halMemCtl");
    if (!info || info->process || info->type || info->flag || info->reserved ||
        info->cluster >= A5.physical_clusters) {
        refuse(HAL_BAD_PARAMETER, "only the AICores of clusters 0..35 can be mapped");
    }
}

static string mapping(u32 logical, const MapInfo *info) {
    return text("device=%u cluster=%u", logical, info ? info->cluster : 0);
}

EXPORT int halResMap(u32 logical, const MapInfo *info, u64 *address, u32 *length) {
    return call(__func__, {user_of(logical)}, mapping(logical, info), [&] {
        check_mapping(info);
        if (!address || !length || *length != CLUSTER_WINDOW) {
            refuse(HAL_BAD_PARAMETER, "the length must be preset to 0x300000");
        }
        Device &device = open_device(logical);
        u64 key = mapping_key(logical, info);
        if (!resources().count(key)) {
            Resource made{Kind::Mapping, &device, false, reserve_addresses(CLUSTER_WINDOW)};
            ask_driver(device, {Op::MapWindow, made.address, 0, info->cluster});
            resources().emplace(key, made);
        }
        resources().at(key).users++;
        *address = resources().at(key).address;
    });
}

EXPORT int halResUnmap(u32 logical, const MapInfo *info) {
    u64 key = mapping_key(logical, info);
    return call(__func__, {user_of(logical), key}, mapping(logical, info), [&] {
        check_mapping(info);
        Device &device = logical_device(logical, HAL_PROCESS_EXIT);
        if (!resources().count(key)) refuse(HAL_BAD_PARAMETER, "the cluster is not mapped");
        check_release(device, "unmap", HAL_NO_PROCESS);
        Resource &mapped = resources().at(key);
        if (--mapped.users > 0) return;
        ask_driver(device, {Op::Unmap, mapped.address, CLUSTER_WINDOW});
        resources().erase(key);
    });
}

EXPORT int prof_drv_start(u32 logical, u32 channel, const ChannelStart *start) {
    return call(__func__, {user_of(logical)}, text("device=%u channel=%u", logical, channel), [&] {
        Device &device = open_device(logical);
        if (settings().chip.a5 || channel != TASK_PROFILE_CHANNEL || !start || start->type != 0 ||
            start->real_time != 1 || !start->settings || start->size != 72) {
            refuse(PROFILE_ERROR, "only an a2a3's channel for task profiles is known");
        }
        if (!start->settings[1] || !start->settings[9]) refuse(PROFILE_TIMEOUT, "a kind of core has no type");
        if (device.has_profile_channel) refuse(PROFILE_TAKEN, "the channel is started already");
        if (start->settings[0]) violation("the channel for task profiles records what nobody reads");
        device.has_profile_channel = true;
    });
}

EXPORT int prof_stop(u32 logical, u32 channel) {
    return call(__func__, {user_of(logical)}, text("device=%u channel=%u", logical, channel), [&] {
        Device &device = logical_device(logical, PROFILE_ERROR);
        if (channel != TASK_PROFILE_CHANNEL || !device.has_profile_channel) {
            refuse(PROFILE_ERROR, "the channel is not started");
        }
        check_release(device, "stop of a channel", PROFILE_ERROR);
        device.has_profile_channel = false;
    });
}
