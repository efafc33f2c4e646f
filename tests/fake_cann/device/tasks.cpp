// The life of a task: it waits for its stream, runs on threads, and ends, crashes or times out.
#include <signal.h>

#include <map>

#include "device.h"

namespace fake {

constexpr int PARK = SIGUSR1;
constexpr int LOG_RUNTIME = 7, LOG_ERROR = 3;

// A launch that succeeds is forgotten. Events and failures stay, for the host to ask about.
static std::map<u64, Task> tasks;
static std::vector<Task *> unfinished;
static bool faulted;
static std::atomic<const char *> broken_rule;

void violation(const char *text) { broken_rule = text; }

void fail(Task &task, int code, const char *format, ...) {
    if (task.blamed.exchange(true)) return;
    va_list values;
    va_start(values, format);
    vsnprintf(task.why, sizeof task.why, format, values);
    va_end(values);
    task.code = code;
}

static void park(int) {
    for (;;) pause();
}

static void on_crash(int number, siginfo_t *info, void *) {
    if (!self) _exit(128 + number);
    Task &task = *self->task;
    void *address = number == SIGABRT ? nullptr : info->si_addr;
    if (task.work.engine == Engine::Cores) {
        fail(task, self->sub ? VECTOR_EXCEPTION : AICORE_EXCEPTION,
             "PrintCoreInfo: core %u got signal %d at %p",
             chip.core_id(chip.cluster_of(self->block), self->sub), number, address);
    } else {
        fail(task, AICPU_EXCEPTION, "PrintAicpuErrorInfo: %s of %s got signal %d at %p",
             task.work.entries[0], task.work.library, number, address);
    }
    task.crashed = true;
    park(number);
}

void catch_crashes() {
    struct sigaction action {};
    action.sa_sigaction = on_crash;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP}) {
        sigaction(number, &action, nullptr);
    }
    signal(PARK, park);
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

static void *run_thread(void *thread) {
    self = static_cast<Thread *>(thread);
    // The top of the thread's stack is still free when the bottom overflows.
    char spare[1 << 16];
    stack_t stack{spare, 0, sizeof spare};
    sigaltstack(&stack, nullptr);
    if (self->task->work.engine == Engine::Cores) run_core(*self);
    else run_aicpu(*self->task);
    stack.ss_flags = SS_DISABLE;
    sigaltstack(&stack, nullptr);
    self->done = true;
    return nullptr;
}

static void start(Task &task) {
    task.started_ns = monotonic_ns();
    if (task.work.engine == Engine::Event) task.stamp_us = counter() / chip.ticks_per_us;
    else if (task.work.engine == Engine::Cores) place_cores(task);
    else place_aicpu_threads(task);
    for (Thread &thread : task.threads) {
        thread.task = &task;
        if (pthread_create(&thread.handle, nullptr, run_thread, &thread) == 0) continue;
        fprintf(stderr, "fake CANN: the device cannot start a thread\n");
        _exit(1);
    }
}

static void start_in_turn(Task &task) {
    auto found = tasks.find(task.work.after);
    const Task *before = found == tasks.end() ? nullptr : &found->second;
    if (before && !before->finished) return;
    if (before && before->code) fail(task, before->code, "%s", before->why);
    else if (faulted) fail(task, TASK_ABORT, "the device faulted before the task began");
    else start(task);
}

static void time_out(Task &task, bool cube_running) {
    int code = cube_running ? AICORE_TIMEOUT : VECTOR_TIMEOUT;
    fail(task, task.work.engine == Engine::Cores ? code : AICPU_TIMEOUT,
         "HandleTaskTimeout: %s ran for over %lu us", task.work.entries[0], task.work.timeout_us);
}

static bool has_ended(Task &task) {
    if (!task.started_ns) start_in_turn(task);
    if (!task.started_ns) return task.code != 0;
    bool running = false, cube_running = false;
    for (Thread &thread : task.threads) {
        running |= !thread.done;
        cube_running |= !thread.done && thread.sub == 0;
    }
    bool late = running && (monotonic_ns() - task.started_ns) / 1000 > task.work.timeout_us;
    if (late) time_out(task, cube_running);
    return !running || ((late || task.crashed) && task.code != 0);
}

static void finish(Task &task) {
    task.finished = true;
    if (task.code) {
        faulted = true;
        DlogRecord(LOG_RUNTIME, LOG_ERROR, "[tasks.cpp:%d]%s", __LINE__, task.why);
        for (Thread &thread : task.threads) {
            if (!thread.done) pthread_kill(thread.handle, PARK);
        }
        return;
    }
    for (Thread &thread : task.threads) pthread_join(thread.handle, nullptr);
    if (task.work.engine != Engine::Event) tasks.erase(u64{task.id});
}

bool advance_tasks() {
    for (size_t i = 0; i < unfinished.size();) {
        if (has_ended(*unfinished[i])) {
            finish(*unfinished[i]);
            unfinished.erase(unfinished.begin() + i);
        } else {
            i++;
        }
    }
    return !unfinished.empty();
}

void submit(u64 id, const Work &work, Reply &reply) {
    Task &task = tasks[id];
    task.id = id;
    task.work = work;
    if (work.engine == Engine::Cores && !load_cores(task)) {
        task.finished = true;
        report(id, reply);
        return;
    }
    unfinished.push_back(&task);
}

void report(u64 id, Reply &reply) {
    reply.faulted = faulted;
    // Every core breaks the same rule, and once is enough to hear of it.
    static const char *reported;
    if (const char *rule = broken_rule; rule != reported) {
        snprintf(reply.violation, sizeof reply.violation, "%s", reported = rule);
    }
    auto found = tasks.find(id);
    if (found == tasks.end()) return;
    const Task &task = found->second;
    reply.pending = !task.finished;
    if (reply.pending) return;
    reply.code = task.code;
    reply.stamp_us = task.stamp_us;
    memcpy(reply.why, task.why, sizeof reply.why);
}

}  // namespace fake
