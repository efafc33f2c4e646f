// The AICPU scheduler: CANN's own bootstrap kernel, kernels from the folder, and what they import.
#include <dlfcn.h>
#include <signal.h>

#include "device.h"

namespace fake {

using AicpuEntry = u32 (*)(void *);

void place_aicpu_threads(Task &task) {
    std::vector<int> cpus;
    for (int cpu = 0; cpu < 64; cpu++) {
        if (chip.cpu_pool >> cpu & 1) cpus.push_back(first_cpu + cpu);
    }
    if (task.work.blocks > cpus.size()) {
        return fail(task, INTERNAL_ERROR, "%u blocks for %zu AICPUs", task.work.blocks,
                    cpus.size());
    }
    task.threads = std::vector<Thread>(task.work.blocks);
    unsigned seed = task.id;
    for (Thread &thread : task.threads) {
        auto drawn = cpus.begin() + rand_r(&seed) % cpus.size();
        thread.cpu = *drawn;
        cpus.erase(drawn);
    }
}

static AicpuEntry refuse_entry(Task &task, const char *why) {
    fail(task, AICPU_EXCEPTION, "PrintAicpuErrorInfo: %s of %s: %s", task.work.entries[0],
         task.work.library, why);
    return nullptr;
}

static AicpuEntry find_entry(Task &task, const std::string &path, const char *symbol) {
    void *library = dlopen(path.c_str(), RTLD_LAZY | RTLD_GLOBAL);
    void *entry = library ? dlsym(library, symbol) : nullptr;
    return entry ? reinterpret_cast<AicpuEntry>(entry) : refuse_entry(task, dlerror());
}

// Only the first upload is saved; a later one runs the first one's code.
static bool save_bootstrap(const Work &work, const std::string &path) {
    if (access(path.c_str(), F_OK) == 0) return true;
    const u64 *block;
    memcpy(&block, work.args + 40, sizeof block);
    const void *image = reinterpret_cast<const void *>(block[96 / 8]);
    ssize_t size = block[104 / 8];
    int file = open(path.c_str(), O_WRONLY | O_CREAT, 0755);
    bool saved = write(file, image, size) == size;
    close(file);
    return saved;
}

static AicpuEntry bootstrap_entry(Task &task) {
    if (strcmp(task.work.library, "libaicpu_extend_kernels.so") != 0 ||
        strcmp(task.work.entries[0], "DynTileFwkKernelServerInit") != 0) {
        return refuse_entry(task, "CANN has no such kernel");
    }
    std::string path = std::string(disk) + "/bootstrap.so";
    if (!save_bootstrap(task.work, path)) return refuse_entry(task, "the image is unreadable");
    bool whole = find_entry(task, path, "StaticTileFwkBackendKernelServer") &&
                 find_entry(task, path, "DynTileFwkBackendKernelServer");
    return whole ? find_entry(task, path, "DynTileFwkBackendKernelServerInit") : nullptr;
}

void run_aicpu(Task &task) {
    Work &work = task.work;
    std::string folder = "/usr/lib64/aicpu_kernels/0/aicpu_kernels_device/";
    AicpuEntry entry = work.engine == Engine::Bootstrap
                           ? bootstrap_entry(task)
                           : find_entry(task, folder + work.library, work.entries[0]);
    if (u32 result = entry ? entry(work.args) : 0) {
        refuse_entry(task, ("it returned " + std::to_string(result)).c_str());
    }
}

}  // namespace fake

using namespace fake;

EXPORT int sched_getcpu() noexcept { return self ? self->cpu : 0; }

// CANN's threads are real-time ones. These only say so, in the log.
EXPORT int sched_setscheduler(pid_t thread, int policy, const sched_param *parameters) noexcept {
    if (thread != 0 || policy != SCHED_OTHER || parameters->sched_priority != 0) {
        violation("an AICPU thread asked for a scheduling change other than SCHED_OTHER for itself");
        return -1;
    }
    DlogRecord(36, 1, "[aicpu.cpp:%d]CPU %d left SCHED_FIFO", __LINE__, sched_getcpu());
    return 0;
}

// To its own driver every device is number 0, and the host's id for it means nothing.
EXPORT int halGetDeviceInfo(u32 device, int module, int info, int64_t *value) {
    if (device != 0) return HAL_NO_DEVICE;
    return chip.hal_info(module, info, chip.cpu_pool, value);
}

EXPORT int CheckLogLevel(int, int level) { return device_log.enabled(level); }

EXPORT void DlogRecord(int module, int level, const char *format, ...) {
    // A thread that was parked in here would keep libc's time-zone lock from the main thread.
    sigset_t park, before;
    sigemptyset(&park);
    sigaddset(&park, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &park, &before);
    va_list values;
    va_start(values, format);
    device_log.record(module, level, format, values);
    va_end(values);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
}
