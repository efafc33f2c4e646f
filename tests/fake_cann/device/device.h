// The device program. Its main thread serves the host and starts and ends tasks; it shares only
// atomics with the threads of a task, so that it goes on serving wherever those stop.
#pragma once
#include <pthread.h>

#include <atomic>
#include <string>
#include <vector>

#include "../shared/log_file.h"
#include "../shared/wire.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace fake {

inline Chip chip;
inline const char *disk;
inline u64 sync_base;
// Linux's number for the CPU that the driver's masks start at.
inline int first_cpu;
inline LogFile device_log;

struct Task;

struct Thread {
    Task *task;
    pthread_t handle;
    std::atomic<bool> done;
    int cpu;
    u32 block, sub;
    bool has_sync_base;
};

struct Task {
    Work work;
    u64 id, started_ns, stamp_us;
    bool finished;
    void *core_entries[2];
    std::vector<Thread> threads;
    std::atomic<bool> blamed, crashed;
    std::atomic<int> code;  // published after `why`
    char why[sizeof Reply::why];
};

inline thread_local Thread *self;

// memory.cpp
void prepare_memory();
bool allocate(u64 address, u64 size);
bool map_window(u64 address, u64 window);
u32 *core_register(u32 cluster, u32 sub, u32 offset);
bool clear(u64 address, u64 size);
bool serve_write(u64 address, u64 size);
bool serve_read(u64 address, u64 size);

// tasks.cpp
void catch_crashes();
void submit(u64 id, const Work &work, Reply &reply);
bool advance_tasks();
void report(u64 id, Reply &reply);
void fail(Task &task, int code, const char *format, ...) __attribute__((format(printf, 3, 4)));
void violation(const char *text);

// aicpu.cpp
void place_aicpu_threads(Task &task);
void run_aicpu(Task &task);

// cores.cpp
bool load_cores(Task &task);
void place_cores(Task &task);
void run_core(Thread &core);

// clock.cpp
u64 monotonic_ns();
u64 counter();
void idle(u64 progress);
inline std::atomic<u64> cond_writes;

}  // namespace fake

EXPORT void DlogRecord(int module, int level, const char *format, ...);
