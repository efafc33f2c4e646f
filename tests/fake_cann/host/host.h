// The state that the four libraries share. One lock guards all of it: `call` holds that lock, and
// everything else here runs inside a `call`.
#pragma once
#include <map>
#include <string>

#include "../shared/log_file.h"
#include "../shared/wire.h"

#define EXPORT extern "C" __attribute__((visibility("default")))
#define PRINTF(at) __attribute__((format(printf, at, at + 1)))

#pragma GCC visibility push(default)
namespace fake {

using std::string;

enum ProfileCode { PROFILE_ERROR = -1, PROFILE_TIMEOUT = -2, PROFILE_TAKEN = -10 };

constexpr int MOST_DEVICES = 16;
constexpr u64 DEVICE_MEMORY = 64 * 1024 * MIB;
constexpr u64 LONGEST_OP_US = u64{UINT32_MAX} * 1000;

struct Settings {
    Chip chip;
    string soc, device_arch, device_program;
    int clusters, devices, busy, virtual_device;
    u64 op_timeout_unit_ns;
    bool quiet_queries, has_cluster_query;
};

// A device between its first aclrtSetDevice and its reset.
struct Context {
    u64 serial = 0;  // 0 while there is none
    int pid = 0, socket = -1;
    string disk;
    int references = 0, excused_references = 0;
    bool poisoned = false, excused = false;
    u64 op_timeout_us = LONGEST_OP_US, sync_base = 0, allocated = 0;
    u64 register_bases[2] = {};
    u64 last_core_task = 0, core_argument = 0;
};

struct Device : Context {
    bool erred = false;
    bool has_profile_channel = false;  // the driver's, so that no reset ends it
    bool probing = false;  // from a forced reset to the next launch
    int hung_calls = 0;
    u64 forced_resets = 0;

    int user() const;
    int logical() const;
};

struct Kernel {
    Engine engine;
    string library, entries[2];
};

enum class Kind { Memory, Mapping, Stream, Event, Registered, Image, Descriptor, Function };

struct Resource {
    Kind kind;
    Device *device;
    bool excused = false;
    u64 address = 0, size = 0;                   // memory and mappings
    u64 last_task = 0, unwaited_launch = 0;      // streams; an event has the first
    u64 owner = 0;                               // a function's binary, or an event's stream
    bool timed = false;                          // events
    int users = 0;                               // mappings
    std::map<string, Kernel> kernels = {};       // binaries; a function has one
};

// What a call is about, where that is not just the thread's context.
struct Subject {
    int user = -1;
    u64 releases = 0;
};

inline u64 bits(const void *pointer) { return reinterpret_cast<u64>(pointer); }
inline u32 number(const void *handle) { return u32(bits(handle)); }
inline Subject releasing(const void *handle) { return {-1, bits(handle)}; }

// settings.cpp
const Settings &settings();
bool is_emulated();
string variable(const char *name, const char *otherwise);
[[noreturn]] void reject_setting(const string &why);

// evidence.cpp
string text(const char *format, ...) PRINTF(1);
void log_line(const string &line);
void violation(const string &what);
void leak(const string &what);
bool rules_were_broken();
LogFile &host_log();

// calls.cpp
struct Refusal {
    int code;
    string why;
};
[[noreturn]] void refuse(int code, const char *format, ...) PRINTF(2);
void require(bool holds, const char *rule);
void note(const string &detail);
void sleep_unlocked(u32 micros);
const char *take_recent_message();
int run_call(const char *name, Subject, const string &details, void (*run)(void *), void *body);

// Runs `body` under the lock, unless a failure is injected, and logs it. It fails by `refuse`.
template <class Body>
int call(const char *name, Subject subject, const string &details, Body body) {
    auto run = [](void *erased) { (*static_cast<Body *>(erased))(); };
    return run_call(name, subject, details, run, &body);
}

// contexts.cpp
void initialize();
u64 finalize(bool every_reference);
bool is_finalized();
Device &device_of(int user);
Device *bound_device();
Device &current();
Device &healthy_current();
bool is_poisoned(Device &device);
void set_device(int user);
void reset_device(int user);
void force_reset(int user);
void excuse(const string &name, Device *device, u64 released);
void close_at_exit(bool a_call_hangs);

// link.cpp
void start_device(Device &device);
void stop_device(Device &device);
Reply ask(Device &device, Request request, const void *sent = nullptr, void *received = nullptr);

// resources.cpp
std::map<u64, Resource> &resources();
void *add_handle(Resource resource);
Resource &look_up(const void *handle, Kind kind);
bool has_unwaited_launch(const Device &device);
void check_not_poisoned(Device &device, const char *what, int code = DRIVER_ERROR);
void check_release(Device &device, const char *what, int code = DRIVER_ERROR);
void release_binary(const void *handle, Kind kind);
void report_leaks(const Device &device);
void forget_resources(const Device &device);

// memory.cpp
u64 reserve_addresses(u64 size);
void *allocate(u64 size);
void free_memory(const void *pointer);
void clear(void *to, u64 size);
void copy(void *to, const void *from, u64 size, int kind);

// streams.cpp
void launch(const Kernel &kernel, u32 blocks, const void *stream, const void *args, u64 size);
void record_event(const void *event, const void *stream);
Reply task_status(Device &device, u64 task);
void wait_for_task(u64 stream, u64 task, int timeout_ms);
void wait_for_device(int timeout_ms);

// binaries.cpp
struct Option {
    u32 id, value, rest[3];
};
struct Options {
    const Option *items;
    size_t count;
};
void *load_cores(Kind kind, u32 magic, const void *image, u64 size);
void *load_descriptor(const char *path, const Options *options);
void *find_function(const void *binary, Kind kind, const string &name);
void unload(const void *binary);
u32 load_option(const Options *options, u32 id, u32 otherwise);
bool asks_for_batch_mode(const Options *attributes);
const Kernel &only_kernel(const void *handle, Kind kind);
constexpr u32 MIXED_MAGIC = 0x43554245;

// descriptor.cpp and core_image.cpp
std::map<string, Kernel> parse_descriptor(const string &json);
Kernel parse_core_image(const string &image);

}  // namespace fake
#pragma GCC visibility pop
