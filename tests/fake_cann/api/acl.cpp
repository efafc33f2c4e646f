// libacl_rt.so
#include "../host/host.h"

using namespace fake;

template <class Value> static Value &out(Value *pointer) {
    if (!pointer) refuse(ACL_INVALID_PARAM, "a result pointer is NULL");
    return *pointer;
}

static string on_device(int user) { return text("device=%d", user); }
static string on_stream(const void *stream) { return text("stream=%u", number(stream)); }
static string on_event(const void *event) { return text("event=%u", number(event)); }

EXPORT int aclInit(const char *) { return call(__func__, {}, "", [] { initialize(); }); }
EXPORT int aclFinalize() { return call(__func__, {}, "", [] { finalize(true); }); }

EXPORT int aclFinalizeReference(u64 *count) {
    return call(__func__, {}, "", [&] {
        u64 left = finalize(false);
        if (count) *count = left;
    });
}

EXPORT const char *aclGetRecentErrMsg() {
    const char *message = nullptr;
    call(__func__, {}, "", [&] { message = take_recent_message(); });
    return message;
}

EXPORT const char *aclrtGetSocName() {
    return call(__func__, {}, "", [] {}) == 0 ? settings().soc.c_str() : nullptr;
}

EXPORT int aclrtGetDeviceCount(u32 *count) {
    return call(__func__, {}, "", [&] {
        if ((out(count) = settings().devices) == 0) refuse(NO_DEVICE, "no device is visible");
    });
}

static int64_t attribute_value(int user, int attribute) {
    const Chip &chip = settings().chip;
    switch (attribute) {
        case 1: return __builtin_popcountll(chip.cpu_pool);
        case 101:
        case 102: return settings().clusters;
        case 201: return 2 * settings().clusters;
        case 301: return DEVICE_MEMORY;
        case 501: return user == settings().virtual_device;
        case 601: return chip.a5 ? 3510 : 2201;
        default: refuse(PARAM_INVALID, "attribute %d is unknown", attribute);
    }
}

EXPORT int aclrtGetDeviceInfo(int user, int attribute, int64_t *value) {
    return call(__func__, {user}, text("device=%d attribute=%d", user, attribute), [&] {
        device_of(user);
        out(value) = attribute_value(user, attribute);
    });
}

EXPORT int aclrtGetLogicDevIdByUserDevId(int user, int *logical) {
    auto body = [&] { out(logical) = device_of(user).logical(); };
    return call(__func__, {user}, on_device(user), body);
}

EXPORT int aclrtSetDevice(int user) {
    return call(__func__, {user}, on_device(user), [&] { set_device(user); });
}

EXPORT int aclrtResetDevice(int user) {
    return call(__func__, {user}, on_device(user), [&] { reset_device(user); });
}

EXPORT int aclrtResetDeviceForce(int user) {
    return call(__func__, {user}, on_device(user), [&] { force_reset(user); });
}

EXPORT int aclrtSetOpExecuteTimeOutV2(u64 micros, u64 *actual) {
    return call(__func__, {}, text("us=%lu", micros), [&] {
        Device &device = current();
        // The hardware counts 1 to 254 whole units.
        u64 unit = settings().op_timeout_unit_ns, units = 254;
        if (micros > 0 && micros < units * unit / 1000) units = (micros * 1000 + unit - 1) / unit;
        out(actual) = units * unit / 1000;
        device.op_timeout_us = *actual;
    });
}

EXPORT int aclrtGetHardwareSyncAddr(u64 *address) {
    return call(__func__, {}, "", [&] {
        Device &device = current();
        if (settings().chip.a5) refuse(NOT_SUPPORTED, "a5 has no hardware sync address");
        out(address) = device.sync_base;
    });
}

EXPORT int aclrtCreateStream(void **stream) {
    return call(__func__, {}, "", [&] {
        Device &device = healthy_current();
        void *&made = out(stream);
        int count = 0;
        for (auto &[key, held] : resources()) {
            count += held.kind == Kind::Stream && held.device == &device;
        }
        if (count == 1984) refuse(DRIVER_ERROR, "the device has no stream left");
        made = add_handle({Kind::Stream, &device});
        note(on_stream(made));
    });
}

EXPORT int aclrtDestroyStream(void *handle) {
    return call(__func__, releasing(handle), on_stream(handle), [&] {
        Resource &stream = look_up(handle, Kind::Stream);
        check_not_poisoned(*stream.device, "destroy of a stream");
        if (stream.unwaited_launch) {
            violation("destroy of a stream before its launch was waited for");
        }
        resources().erase(bits(handle));
    });
}

EXPORT int aclrtStreamQuery(void *handle, int *status) {
    return call(__func__, {}, on_stream(handle), [&] {
        Resource &stream = look_up(handle, Kind::Stream);
        try {
            out(status) = task_status(*stream.device, stream.last_task).pending;
        } catch (const Refusal &) {
            if (!settings().quiet_queries) throw;
            out(status) = 1;
        }
        note(text("status=%d", *status));
    });
}

EXPORT int aclrtSynchronizeStreamWithTimeout(void *stream, int ms) {
    return call(__func__, {}, text("stream=%u ms=%d", number(stream), ms), [&] {
        wait_for_task(bits(stream), look_up(stream, Kind::Stream).last_task, ms);
    });
}

EXPORT int aclrtSynchronizeDeviceWithTimeout(int ms) {
    return call(__func__, {}, text("ms=%d", ms), [&] { wait_for_device(ms); });
}

EXPORT int aclrtGetStreamResLimit(void *stream, int type, u32 *limit) {
    return call(__func__, {}, text("stream=%u type=%d", number(stream), type), [&] {
        look_up(stream, Kind::Stream);
        require(type == 0 || type == 1, "the limit's type is unknown");
        out(limit) = settings().clusters * (1 + type);
    });
}

EXPORT int aclrtMalloc(void **pointer, size_t size, int policy) {
    return call(__func__, {}, text("size=%zu", size), [&] {
        require(pointer && size > 0, "an allocation needs a result pointer and a size");
        require(policy >= 0 && policy <= 2, "the allocation policy is unknown");
        *pointer = allocate(size);
        note(text("address=%p", *pointer));
    });
}

EXPORT int aclrtFree(void *pointer) {
    auto body = [&] { free_memory(pointer); };
    return call(__func__, releasing(pointer), text("address=%p", pointer), body);
}

EXPORT int aclrtMemcpy(void *to, size_t room, const void *from, size_t size, u32 kind) {
    static const char *const KINDS[] = {"h2h", "h2d", "d2h", "d2d"};
    string details = text("kind=%s size=%zu address=%p", kind < 4 ? KINDS[kind] : "unknown", size,
                          kind == 2 ? from : to);
    return call(__func__, {}, details, [&] {
        if (size == 0) return;
        require(kind < 4, "the kind of copy is unknown");
        require(size <= room, "the copy is larger than its destination");
        copy(to, from, size, kind);
    });
}

EXPORT int aclrtMemset(void *to, size_t room, int value, size_t size) {
    return call(__func__, {}, text("size=%zu address=%p", size, to), [&] {
        require(size <= room, "the fill is larger than its destination");
        require(value == 0, "the stand-in fills only with zeros");
        clear(to, size);
    });
}

EXPORT int aclrtCreateEventExWithFlag(void **handle, u32 flag) {
    return call(__func__, {}, text("flag=%u", flag), [&] {
        Resource event{Kind::Event, &healthy_current()};
        require(handle && flag != 0, "an event needs a result pointer and a flag");
        event.timed = flag & 0x8;
        *handle = add_handle(event);
        note(on_event(*handle));
    });
}

EXPORT int aclrtRecordEvent(void *event, void *stream) {
    auto body = [&] { record_event(event, stream); };
    return call(__func__, {}, on_event(event) + " " + on_stream(stream), body);
}

EXPORT int aclrtSynchronizeEvent(void *handle) {
    return call(__func__, {}, on_event(handle), [&] {
        Resource &event = look_up(handle, Kind::Event);
        wait_for_task(event.owner, event.last_task, -1);
    });
}

EXPORT int aclrtEventGetTimestamp(void *handle, u64 *micros) {
    return call(__func__, {}, on_event(handle), [&] {
        Resource &event = look_up(handle, Kind::Event);
        if (!event.timed || !event.last_task) refuse(TIMESTAMP_INVALID, "the event has no time");
        Reply status = task_status(*event.device, event.last_task);
        if (status.pending) refuse(EVENT_NOT_COMPLETE, "the stream has not reached the event");
        out(micros) = status.stamp_us;
    });
}

EXPORT int aclrtDestroyEvent(void *event) {
    return call(__func__, releasing(event), on_event(event), [&] {
        check_not_poisoned(*look_up(event, Kind::Event).device, "destroy of an event");
        resources().erase(bits(event));
    });
}

EXPORT int aclrtBinaryLoadFromFile(const char *path, const Options *options, void **binary) {
    return call(__func__, {}, "", [&] {
        void *&loaded = out(binary);
        loaded = load_descriptor(path, options);
    });
}

EXPORT int aclrtBinaryLoadFromData(const void *image, size_t size, const Options *options,
                                   void **binary) {
    return call(__func__, {}, text("size=%zu", size), [&] {
        void *&loaded = out(binary);
        require(load_option(options, 3, ~0u) == ~0u, "an AICore image has no CPU kernel mode");
        loaded = load_cores(Kind::Image, load_option(options, 2, MIXED_MAGIC), image, size);
    });
}

EXPORT int aclrtBinaryGetFunction(void *binary, const char *name, void **function) {
    return call(__func__, {}, text("name=%s", name ? name : ""), [&] {
        require(name && function, "the name or the result pointer is NULL");
        *function = find_function(binary, Kind::Descriptor, name);
    });
}

EXPORT int aclrtBinaryGetFunctionByEntry(void *binary, u64 entry, void **function) {
    return call(__func__, {}, text("entry=%lu", entry), [&] {
        void *&found = out(function);
        found = find_function(binary, Kind::Image, text("%lu", entry));
    });
}

EXPORT int aclrtBinaryUnLoad(void *binary) {
    return call(__func__, releasing(binary), "", [&] { unload(binary); });
}

EXPORT int aclrtLaunchKernelWithHostArgs(void *function, u32 blocks, void *stream,
                                         const Options *config, void *args, size_t size, void *,
                                         size_t placeholders) {
    return call(__func__, {}, text("blocks=%u stream=%u", blocks, number(stream)), [&] {
        const Kernel &kernel = only_kernel(function, Kind::Function);
        bool batch = asks_for_batch_mode(config);
        require(batch || kernel.engine != Engine::Cores, "resident AICores need batch mode");
        require(placeholders == 0, "the stand-in takes no placeholders");
        launch(kernel, blocks, stream, args, size);
    });
}
