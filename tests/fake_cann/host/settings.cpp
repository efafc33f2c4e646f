// The machine that the environment describes.
#include <dlfcn.h>
#include <limits.h>

#include "host.h"

namespace fake {

#ifdef __aarch64__
constexpr char HOST_ARCH[] = "aarch64";
#else
constexpr char HOST_ARCH[] = "x86_64";
#endif

void reject_setting(const string &why) {
    fprintf(stderr, "fake CANN: %s\n", why.c_str());
    _exit(96);
}

string variable(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

static int bounded(const char *name, const char *otherwise, int least, int most) {
    string value = variable(name, otherwise);
    char *end;
    long parsed = strtol(value.c_str(), &end, 10);
    if (!*end && parsed >= least && parsed <= most) return parsed;
    reject_setting(text("%s=%s is not in %d..%d", name, value.c_str(), least, most));
}

static string own_folder() {
    Dl_info library;
    char resolved[PATH_MAX];
    dladdr(reinterpret_cast<void *>(&own_folder), &library);
    string path = realpath(library.dli_fname, resolved) ? resolved : library.dli_fname;
    return path.substr(0, path.rfind('/'));
}

static Settings read_settings() {
    Settings read;
    string soc = variable("FAKE_CANN_SOC", "a2a3");
    read.chip = soc == "a5" ? A5 : A2A3;
    read.soc = soc == "a5" ? "Ascend950PR_9599" : soc == "a2a3" ? "Ascend910B3" : soc;
    read.clusters = bounded("FAKE_CANN_CLUSTERS", "2", 1, read.chip.most_usable_clusters);
    read.devices = bounded("FAKE_CANN_DEVICES", "2", 0, MOST_DEVICES);
    read.busy = bounded("FAKE_CANN_BUSY", "-1", -1, MOST_DEVICES - 1);
    read.quiet_queries = bounded("FAKE_CANN_QUIET_QUERIES", "0", 0, 1);
    read.virtual_device = bounded("FAKE_CANN_VIRTUAL", "-1", -1, MOST_DEVICES - 1);
    read.has_cluster_query = bounded("FAKE_CANN_CLUSTER_QUERY", "1", 0, 1);
    u64 unit_ms = bounded("FAKE_CANN_OP_TIMEOUT_UNIT_MS", "0", 0, 10000);
    read.op_timeout_unit_ns = unit_ms ? unit_ms * 1000000 : u64{1} << 32;
    read.device_arch = variable("FAKE_CANN_DEVICE_ARCH", HOST_ARCH);
    if (read.device_arch != HOST_ARCH && read.device_arch != "aarch64") {
        reject_setting("FAKE_CANN_DEVICE_ARCH=" + read.device_arch + " cannot run here");
    }
    read.device_program = own_folder() + "/../libexec/device-" + read.device_arch;
    return read;
}

bool is_emulated() { return settings().device_arch != HOST_ARCH; }

// Like all the shared state it is never destroyed, since threads may call during the exit.
const Settings &settings() {
    static const Settings *read = new Settings(read_settings());
    return *read;
}

}  // namespace fake
