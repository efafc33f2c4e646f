// Putting work on streams, and waiting for it.
#include "host.h"

namespace fake {

static u64 last_task;

static u64 submit(Resource &stream, Work &work) {
    work.after = stream.last_task;
    work.timeout_us = stream.device->op_timeout_us;
    work.has_profile_channel = stream.device->has_profile_channel;
    ask(*stream.device, {Op::Submit, 0, sizeof work, 0, ++last_task}, &work);
    return stream.last_task = last_task;
}

Reply task_status(Device &device, u64 task) { return ask(device, {Op::Status, 0, 0, 0, task}); }

static void check_shape(Engine engine, u32 blocks, const void *args, u64 size) {
    require(args && size > 0 && size <= sizeof Work::args, "a launch takes 1..1024 argument bytes");
    require(blocks >= 1 && blocks <= 65535, "a launch takes 1..65535 blocks");
    if (engine == Engine::Bootstrap) {
        require(blocks == 1 && size == 304, "the bootstrap takes one block and 304 argument bytes");
    } else if (engine == Engine::Cores) {
        require(blocks <= u32(settings().clusters), "there are more blocks than usable clusters");
        require(size == 8, "the AICores take 8 argument bytes");
    }
}

static Work describe(const Kernel &kernel, u32 blocks, const void *args, u64 size) {
    Work work{};
    work.engine = kernel.engine;
    work.blocks = blocks;
    kernel.library.copy(work.library, sizeof work.library - 1);
    for (int i : {0, 1}) kernel.entries[i].copy(work.entries[i], sizeof work.entries[i] - 1);
    memcpy(work.args, args, size);
    return work;
}

void launch(const Kernel &kernel, u32 blocks, const void *handle, const void *args, u64 size) {
    bool cores = kernel.engine == Engine::Cores;
    note(text("engine=%s entry=%s", cores ? "aicore" : "aicpu", kernel.entries[0].c_str()));
    Resource &stream = look_up(handle, Kind::Stream);
    Device &device = healthy_current();
    check_shape(kernel.engine, blocks, args, size);
    if (settings().chip.a5 && !cores && blocks > 1 &&
        !task_status(device, device.last_core_task).pending) {
        refuse(MEMORY_ALLOCATION, "a resident AICPU entry was launched before the AICores");
    }
    if (!has_unwaited_launch(device)) device.core_argument = 0;
    Work work = describe(kernel, blocks, args, size);
    stream.unwaited_launch = submit(stream, work);
    device.probing = false;
    if (!cores) return;
    device.last_core_task = stream.last_task;
    memcpy(&device.core_argument, args, size);
}

void record_event(const void *handle, const void *stream) {
    Resource &event = look_up(handle, Kind::Event);
    healthy_current();
    Work work{};
    work.engine = Engine::Event;
    event.last_task = submit(look_up(stream, Kind::Stream), work);
    event.owner = bits(stream);
}

static int64_t now_us() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * int64_t{1000000} + time.tv_nsec / 1000;
}

static int64_t deadline_in(int timeout_ms) {
    require(timeout_ms == -1 || timeout_ms > 0, "a time limit is -1 or positive");
    return timeout_ms == -1 ? INT64_MAX : now_us() + timeout_ms * int64_t{1000};
}

static void wait_until(u64 stream, u64 task, int64_t deadline_us) {
    Device &device = current();
    u64 serial = device.serial;
    for (u32 pause_us = 50; task_status(device, task).pending; pause_us += 50) {
        if (now_us() > deadline_us) refuse(SYNC_TIMEOUT, "the work outlasted the time limit");
        sleep_unlocked(pause_us < 1000 ? pause_us : 1000);
        if (device.serial != serial) refuse(TASK_ABORT, "the device was reset during the wait");
    }
    auto found = resources().find(stream);
    if (found != resources().end() && found->second.unwaited_launch <= task) {
        found->second.unwaited_launch = 0;
    }
}

void wait_for_task(u64 stream, u64 task, int timeout_ms) {
    wait_until(stream, task, deadline_in(timeout_ms));
}

void wait_for_device(int timeout_ms) {
    Device &device = current();
    int64_t deadline_us = deadline_in(timeout_ms);
    // A copy, since the resources may change while the wait sleeps.
    std::map<u64, u64> last_tasks;
    for (auto &[key, stream] : resources()) {
        bool ours = stream.kind == Kind::Stream && stream.device == &device;
        if (ours) last_tasks[key] = stream.last_task;
    }
    for (auto [stream, task] : last_tasks) wait_until(stream, task, deadline_us);
}

}  // namespace fake
