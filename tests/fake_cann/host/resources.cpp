// Everything that a context holds, by address or handle, and the rules for giving it back.
#include "host.h"

namespace fake {

// Handles cannot be dereferenced and are never reused.
static u64 last_handle = 0x7fab000000000000;

static const char *name_of(Kind kind) {
    static const char *const NAMES[] = {"memory", "mapping", "stream", "event", "registered binary",
                                        "AICore binary", "descriptor binary", "function"};
    return NAMES[int(kind)];
}

std::map<u64, Resource> &resources() {
    static auto *all = new std::map<u64, Resource>;
    return *all;
}

template <class Predicate> static void forget_if(Predicate matches) {
    for (auto each = resources().begin(); each != resources().end();) {
        each = matches(each->second) ? resources().erase(each) : std::next(each);
    }
}

void *add_handle(Resource resource) {
    resources().emplace(++last_handle, resource);
    return reinterpret_cast<void *>(last_handle);
}

Resource &look_up(const void *handle, Kind kind) {
    Device &device = current();
    if (!handle) refuse(PARAM_INVALID, "the %s is NULL", name_of(kind));
    auto found = resources().find(bits(handle));
    if (found == resources().end() || found->second.kind != kind) {
        refuse(INVALID_HANDLE, "%p is no live %s", handle, name_of(kind));
    }
    if (found->second.device == &device) return found->second;
    int code = kind == Kind::Stream ? STREAM_CONTEXT : INVALID_HANDLE;
    refuse(code, "the %s belongs to another context", name_of(kind));
}

bool has_unwaited_launch(const Device &device) {
    for (auto &[key, resource] : resources()) {
        if (resource.device == &device && resource.unwaited_launch) return true;
    }
    return false;
}

void check_not_poisoned(Device &device, const char *what, int code) {
    if (!is_poisoned(device)) return;
    violation(text("%s in a poisoned context, where it can block in the driver", what));
    refuse(code, "an earlier fault has poisoned the context");
}

void check_release(Device &device, const char *what, int code) {
    check_not_poisoned(device, what, code);
    if (has_unwaited_launch(device)) violation(text("%s before a launch was waited for", what));
}

void release_binary(const void *handle, Kind kind) {
    check_release(*look_up(handle, kind).device, "unload");
    resources().erase(bits(handle));
    forget_if([&](const Resource &function) { return function.owner == bits(handle); });
}

void report_leaks(const Device &device) {
    for (auto &[key, held] : resources()) {
        if (held.device != &device || held.excused || held.kind == Kind::Function) continue;
        string which = held.kind == Kind::Memory ? text("of %lu bytes", held.size)
                                                 : text("%u", u32(key));
        leak(text("%s %s on device %d", name_of(held.kind), which.c_str(), device.user()));
    }
}

void forget_resources(const Device &device) {
    forget_if([&](const Resource &resource) { return resource.device == &device; });
}

}  // namespace fake
