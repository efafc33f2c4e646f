// References to ACL and to devices, the thread's context, and resets.
#include "host.h"

namespace fake {

static Device *const devices = new Device[MOST_DEVICES];
static u64 acl_references, excused_acl_references, last_serial;
static bool finalized, device_lost;
static thread_local u64 bound_serial;

int Device::user() const { return this - devices; }

// No logical id is also a user id, so an untranslated one never works.
int Device::logical() const { return settings().devices + user(); }

void initialize() {
    finalized = false;
    if (acl_references++ > 0) refuse(REPEAT_INITIALIZE, "ACL is already initialised");
}

u64 finalize(bool every_reference) {
    if (acl_references == 0) refuse(REPEAT_FINALIZE, "ACL is not initialised");
    acl_references = every_reference ? 0 : acl_references - 1;
    finalized = acl_references == 0;
    if (finalized) excused_acl_references = 0;
    return acl_references;
}

bool is_finalized() { return finalized; }

Device &device_of(int user) {
    if (settings().devices == 0) refuse(NO_DEVICE, "no device is visible");
    if (user < 0 || user >= settings().devices) refuse(INVALID_DEVICE, "no device %d", user);
    return devices[user];
}

Device *bound_device() {
    for (Device *device = devices; device < devices + MOST_DEVICES; device++) {
        if (device->references > 0 && device->serial == bound_serial) return device;
    }
    return nullptr;
}

Device &current() {
    if (Device *device = bound_device()) return *device;
    refuse(CONTEXT_NULL, "this thread has no context");
}

bool is_poisoned(Device &device) {
    if (device.poisoned || !has_unwaited_launch(device)) return device.poisoned;
    try {
        ask(device, {Op::Status});
    } catch (const Refusal &) {
        // The link is gone, which `ask` has recorded as poison.
    }
    return device.poisoned;
}

Device &healthy_current() {
    Device &device = current();
    if (is_poisoned(device)) refuse(DRIVER_ERROR, "an earlier fault has poisoned the context");
    return device;
}

static void close_context(Device &device) {
    stop_device(device);
    forget_resources(device);
    static_cast<Context &>(device) = {};
}

void set_device(int user) {
    Device &device = device_of(user);
    if (user == settings().busy) refuse(DEVICE_SETUP, "device %d is busy", user);
    if (!device.serial) {
        try {
            device.sync_base = reserve_addresses(MIB);
            start_device(device);
        } catch (const Refusal &refusal) {
            close_context(device);
            refuse(DEVICE_SETUP, "the device did not start: %s", refusal.why.c_str());
        }
        device.serial = ++last_serial;
    }
    device.references++;
    bound_serial = device.serial;
}

void reset_device(int user) {
    Device &device = device_of(user);
    if (device.references == 0) refuse(CONTEXT_RELEASE, "device %d has no context", user);
    if (--device.references > 0 || is_poisoned(device)) return;
    report_leaks(device);
    close_context(device);
}

void force_reset(int user) {
    Device &device = device_of(user);
    if (acl_references == 0) refuse(UNINITIALIZED, "a forced reset needs aclInit");
    if (!device.serial) refuse(CONTEXT_RELEASE, "device %d has no context", user);
    bool busy = has_unwaited_launch(device) || device.hung_calls > 0;
    if (!is_poisoned(device) && !busy && !device.erred) {
        violation(text("forced reset of device %d, which is healthy and idle", user));
    }
    close_context(device);
    device.forced_resets++;
    device.probing = true;
}

// The call `name` is about to fail or hang on request, so what it would release is no leak.
void excuse(const string &name, Device *device, u64 released) {
    auto resource = resources().find(released);
    if (resource != resources().end()) resource->second.excused = true;
    if (name == "aclFinalize") excused_acl_references = acl_references;
    if (name == "aclFinalizeReference") excused_acl_references++;
    if (!device) return;
    if (name == "aclrtResetDevice" && device->serial) device->excused_references++;
    bool forced = name == "aclrtResetDeviceForce";
    if (forced && device->serial) device->excused = true;
    // Finalising is unsafe once a forced reset, or the probe after one, has failed.
    device_lost |= forced || device->probing;
}

static void report_held(Device &device) {
    if (device.references > device.excused_references) {
        leak(text("device %d is still set at exit", device.user()));
    } else if (is_poisoned(device)) {
        leak(text("device %d is still poisoned at exit", device.user()));
    } else {
        report_leaks(device);
    }
}

// A thread that still hangs may be the one that owns everything.
void close_at_exit(bool a_call_hangs) {
    for (Device *device = devices; device < devices + MOST_DEVICES; device++) {
        if (!device->serial) continue;
        if (!a_call_hangs && !device->excused) report_held(*device);
        close_context(*device);
    }
    if (acl_references > excused_acl_references && !a_call_hangs && !device_lost) {
        leak(text("ACL has %lu references at exit", acl_references));
    }
}

}  // namespace fake
