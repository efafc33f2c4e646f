// What every call goes through: the lock, injected failures and hangs, poison and the log line.
#include <pthread.h>

#include "host.h"

namespace fake {

enum Trait { PLAIN, POISONS, NEEDS_NO_ACL };

struct Function {
    const char *name;
    int injected_code;
    Trait trait = PLAIN;
    u64 calls = 0;
};

static Function functions[] = {
    {"aclInit", ACL_INTERNAL_ERROR, NEEDS_NO_ACL},
    {"aclFinalize", INTERNAL_ERROR},
    {"aclFinalizeReference", INTERNAL_ERROR},
    {"aclGetRecentErrMsg", INTERNAL_ERROR, NEEDS_NO_ACL},
    {"aclrtGetSocName", INTERNAL_ERROR, NEEDS_NO_ACL},
    {"aclrtGetDeviceCount", DRIVER_ERROR},
    {"aclrtGetDeviceInfo", DRIVER_ERROR},
    {"aclrtGetLogicDevIdByUserDevId", INVALID_DEVICE},
    {"aclrtSetDevice", DEVICE_SETUP},
    {"aclrtResetDevice", DRIVER_ERROR},
    {"aclrtResetDeviceForce", DRIVER_ERROR},
    {"aclrtCreateStream", DRIVER_ERROR},
    {"aclrtDestroyStream", DRIVER_ERROR},
    {"aclrtStreamQuery", DRIVER_ERROR, POISONS},
    {"aclrtSynchronizeStreamWithTimeout", SYNC_TIMEOUT, POISONS},
    {"aclrtSynchronizeDeviceWithTimeout", SYNC_TIMEOUT, POISONS},
    {"aclrtSetOpExecuteTimeOutV2", INTERNAL_ERROR},
    {"aclrtGetStreamResLimit", INTERNAL_ERROR},
    {"aclrtMalloc", MEMORY_ALLOCATION},
    {"aclrtFree", DRIVER_ERROR},
    {"aclrtMemcpy", DRIVER_ERROR},
    {"aclrtMemset", DRIVER_ERROR},
    {"aclrtGetHardwareSyncAddr", DRIVER_ERROR},
    {"aclrtCreateEventExWithFlag", DRIVER_ERROR},
    {"aclrtRecordEvent", DRIVER_ERROR},
    {"aclrtSynchronizeEvent", DRIVER_ERROR, POISONS},
    {"aclrtEventGetTimestamp", TIMESTAMP_INVALID},
    {"aclrtDestroyEvent", DRIVER_ERROR},
    {"aclrtBinaryLoadFromFile", INTERNAL_ERROR},
    {"aclrtBinaryLoadFromData", INTERNAL_ERROR},
    {"aclrtBinaryGetFunction", PARAM_INVALID},
    {"aclrtBinaryGetFunctionByEntry", PARAM_INVALID},
    {"aclrtBinaryUnLoad", INTERNAL_ERROR},
    {"aclrtLaunchKernelWithHostArgs", INTERNAL_ERROR, POISONS},
    {"rtRegisterAllKernel", INTERNAL_ERROR},
    {"rtDevBinaryUnRegister", INTERNAL_ERROR},
    {"rtKernelLaunchWithHandleV2", MEMORY_ALLOCATION, POISONS},
    {"rtAicpuKernelLaunchExWithArgs", INTERNAL_ERROR, POISONS},
    {"rtsBinaryLoadFromFile", INTERNAL_ERROR},
    {"rtsFuncGetByName", PARAM_INVALID},
    {"rtsLaunchCpuKernel", INTERNAL_ERROR, POISONS},
    {"rtsBinaryUnload", INTERNAL_ERROR},
    {"halGetDeviceInfo", HAL_IOCTL_FAILED},
    {"halGetDeviceInfoByBuff", HAL_IOCTL_FAILED},
    {"drvDeviceGetPhyIdByIndex", HAL_IOCTL_FAILED},
    {"halMemCtl", HAL_IOCTL_FAILED},
    {"halResMap", HAL_IOCTL_FAILED},
    {"halResUnmap", HAL_IOCTL_FAILED},
    {"prof_drv_start", PROFILE_TAKEN},
    {"prof_stop", PROFILE_ERROR},
    {"DlogRecord", -1},
    {"CheckLogLevel", -1},
    {"dlog_setlevel", -1},
};

// By function and ordinal: the code to fail with, or HANG.
static auto &injections = *new std::map<std::pair<const Function *, u64>, int>;
constexpr int HANG = 0;
// By function and ordinal: the milliseconds that the call takes, before it goes on as usual.
static auto &delays = *new std::map<std::pair<const Function *, u64>, int>;

enum class Effect { Fail, Hang, Delay };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int loading_pid, hung_calls;
static thread_local string *call_line;
static thread_local char recent_message[1200], handed_message[sizeof recent_message];

static Function &function_named(const string &name) {
    for (Function &function : functions) {
        if (name == function.name) return function;
    }
    reject_setting("there is no function named " + name);
}

static void add_injection(const char *setting, const string &item, Effect effect) {
    bool hangs = effect == Effect::Hang;
    char name[64];
    int ordinal = 0, code = 0, used = 0;
    int fields = sscanf(item.c_str(), "%63[^:]:%d%n:%i%n", name, &ordinal, &used, &code, &used);
    if (size_t(used) != item.size() || ordinal < 1 || (fields == 3 && (hangs || code == 0)) ||
        (effect == Effect::Delay && code <= 0)) {
        reject_setting(text("%s: cannot read '%s'", setting, item.c_str()));
    }
    const Function &function = function_named(name);
    if (effect == Effect::Delay) return void(delays[{&function, ordinal}] = code);
    injections[{&function, ordinal}] = hangs ? HANG : code ? code : function.injected_code;
}

static void read_injections(const char *setting, Effect effect) {
    string list = variable(setting, "");
    for (size_t start = 0, end; start < list.size(); start = end + 1) {
        end = (list + ",").find(',', start);
        add_injection(setting, list.substr(start, end - start), effect);
    }
}

static struct AtLoad {
    AtLoad() {
        loading_pid = getpid();
        settings();
        read_injections("FAKE_CANN_FAIL", Effect::Fail);
        read_injections("FAKE_CANN_HANG", Effect::Hang);
        read_injections("FAKE_CANN_SLOW", Effect::Delay);
    }
} at_load;

__attribute__((destructor)) static void at_exit() {
    if (getpid() != loading_pid) return;
    pthread_mutex_lock(&lock);
    close_at_exit(hung_calls > 0);
    if (!rules_were_broken()) return void(pthread_mutex_unlock(&lock));
    fflush(nullptr);
    _exit(97);
}

void refuse(int code, const char *format, ...) {
    char why[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(why, sizeof why, format, values);
    va_end(values);
    throw Refusal{code, why};
}

void require(bool holds, const char *rule) {
    if (!holds) refuse(PARAM_INVALID, "%s", rule);
}

void note(const string &detail) {
    if (!detail.empty()) *call_line += " " + detail;
}

void sleep_unlocked(u32 micros) {
    pthread_mutex_unlock(&lock);
    usleep(micros);
    pthread_mutex_lock(&lock);
}

const char *take_recent_message() {
    strcpy(handed_message, recent_message);
    *recent_message = 0;
    return *handed_message ? handed_message : nullptr;
}

[[noreturn]] static void hang(const Function &function, Device *device) {
    log_line(string("HANG ") + function.name);
    hung_calls++;
    while (!device || !device->serial) {
        device = nullptr;
        sleep_unlocked(1000000);
    }
    device->hung_calls++;
    for (u64 before = device->forced_resets; device->forced_resets == before;) sleep_unlocked(1000);
    device->hung_calls--;
    hung_calls--;
    bool hal = function.injected_code == HAL_IOCTL_FAILED;
    refuse(hal ? int{HAL_PROCESS_EXIT} : int{TASK_ABORT}, "a forced reset ended the call");
}

static void admit(Function &function, Device *device, u64 released) {
    auto injection = injections.find({&function, ++function.calls});
    if (is_finalized() && function.trait != NEEDS_NO_ACL) {
        violation(text("%s after ACL was finalised", function.name));
        bool again = strncmp(function.name, "aclFinalize", 11) == 0;
        refuse(again ? REPEAT_FINALIZE : UNINITIALIZED, "ACL was finalised");
    }
    if (injection == injections.end()) return;
    note("injected");
    excuse(function.name, device, released);
    if (injection->second == HANG) hang(function, device);
    refuse(injection->second, "injected failure");
}

int run_call(const char *name, Subject subject, const string &details, void (*run)(void *),
             void *body) {
    pthread_mutex_lock(&lock);
    strcpy(handed_message, "(this message died at the next call)");
    Function &function = function_named(name);
    auto delay = delays.extract({&function, function.calls + 1});
    if (delay) sleep_unlocked(delay.mapped() * 1000);
    bool named = subject.user >= 0 && subject.user < settings().devices;
    Device *device = named ? &device_of(subject.user) : bound_device();
    u64 serial = device ? device->serial : 0;
    string line = name;
    call_line = &line;
    note(details);
    int code = 0;
    try {
        admit(function, device, subject.releases);
        run(body);
    } catch (const Refusal &refusal) {
        code = refusal.code;
        snprintf(recent_message, sizeof recent_message, "%s: %s", name, refusal.why.c_str());
    }
    if (device && code && code != REPEAT_INITIALIZE) {
        device->erred = true;
        // A forced reset may have replaced the context while the call slept.
        if (function.trait == POISONS && device->serial == serial) device->poisoned = true;
    }
    log_line(line + text(" -> %d", code));
    pthread_mutex_unlock(&lock);
    return code;
}

}  // namespace fake
