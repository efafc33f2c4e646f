// Builds and submits a task. This is part of orchestration.h.
#pragma once

#include "orchestration.h"

// It points to the tensors and ids that it is given, so those must last until it is submitted. Each
// list has one place too many, for the runtime to refuse.
typedef struct simpler_task {
    simpler_task_call call;
    simpler_task_tensor tensors[SIMPLER_MAX_TASK_TENSORS + 1];
    simpler_scalar scalars[SIMPLER_MAX_TASK_SCALARS + 1];
    char label[SIMPLER_TASK_LABEL_BYTES];
} simpler_task;

// A number that the runtime refuses stands for any that does not fit.
static inline uint16_t simpler_narrow(int64_t number) { return number < 0 || number > 0xFFFE ? 0xFFFE : number; }

// Makes `task` run these function ids on the lanes of one cluster. -1 leaves a lane out.
static inline void simpler_set_kernels(simpler_task_call *call, int32_t aic, int32_t aiv0, int32_t aiv1) {
    const int32_t ids[3] = {aic, aiv0, aiv1};
    for (int lane = 0; lane < 3; ++lane) {
        call->kernels[lane] = ids[lane] == -1 ? SIMPLER_NO_KERNEL : simpler_narrow(ids[lane]);
    }
}

// A task with a kernel on each of these lanes. They get the same arguments, and run at once.
static inline simpler_task simpler_mix(int32_t aic, int32_t aiv0, int32_t aiv1) {
    simpler_task task;
    memset(&task.call, 0, sizeof task.call);
    task.call.blocks = 1;
    simpler_set_kernels(&task.call, aic, aiv0, aiv1);
    return task;
}

static inline simpler_task simpler_aic(int32_t id) { return simpler_mix(simpler_narrow(id), -1, -1); }
static inline simpler_task simpler_aiv(int32_t id) { return simpler_mix(-1, simpler_narrow(id), -1); }
// Runs nothing, but waits and is waited for like any task.
static inline simpler_task simpler_dummy(void) { return simpler_mix(-1, -1, -1); }

// Runs nothing, and only allocates its outputs.
static inline simpler_task simpler_allocation(void) {
    simpler_task task = simpler_dummy();
    task.call.blocks = 0;
    return task;
}

static inline simpler_task_tensor *simpler_add(simpler_task *task, simpler_access access, const simpler_tensor *view) {
    size_t *count = &task->call.tensors.len;
    *count += *count <= SIMPLER_MAX_TASK_TENSORS;
    const simpler_task_tensor added = {(simpler_tensor *)view, (uint8_t)access, 0, 0};
    task->tensors[*count - 1] = added;
    return &task->tensors[*count - 1];
}

// The kernel reads it, after its earlier writers.
static inline void simpler_input(simpler_task *task, const simpler_tensor *view) {
    simpler_add(task, SIMPLER_ACCESS_INPUT, view);
}

// The kernel reads and writes it, after its earlier readers and writers.
static inline void simpler_inout(simpler_task *task, const simpler_tensor *view) {
    simpler_add(task, SIMPLER_ACCESS_INOUT, view);
}

// The kernel overwrites it, after its earlier readers and writers.
static inline void simpler_output_existing(simpler_task *task, const simpler_tensor *view) {
    simpler_add(task, SIMPLER_ACCESS_OUTPUT_EXISTING, view);
}

// The caller orders its uses.
static inline void simpler_no_dep(simpler_task *task, const simpler_tensor *view) {
    simpler_add(task, SIMPLER_ACCESS_NO_DEP, view);
}

// Gives `output` the type and shape that the runtime is to allocate.
static inline void simpler_ask_for(simpler_tensor *output, uint8_t type, uint32_t rank, const uint32_t *shape) {
    simpler_need(output, 1, "output"), simpler_need(shape, rank, "dimensions");
    output->data_type = type, output->rank = rank;
    for (uint32_t dim = 0; dim < SIMPLER_MAX_RANK; ++dim) output->shape[dim] = dim < rank ? shape[dim] : 0;
}

// A new tensor for the kernel to fill. Submitting the task describes it in `output`.
static inline void
simpler_output(simpler_task *task, simpler_tensor *output, simpler_data_type type, uint32_t rank, const uint32_t *shape) {
    simpler_ask_for(output, type, rank, shape);
    simpler_add(task, SIMPLER_ACCESS_OUTPUT, output);
}

// A new tensor whose elements all start as `value`, and are of its type.
static inline void simpler_output_filled(
    simpler_task *task, simpler_tensor *output, simpler_scalar value, uint32_t rank, const uint32_t *shape
) {
    simpler_ask_for(output, (uint8_t)value.data_type, rank, shape);
    simpler_task_tensor *added = simpler_add(task, SIMPLER_ACCESS_OUTPUT, output);
    added->is_filled = 1, added->first_value = value.bits;
}

static inline simpler_scalar simpler_int(int64_t value) {
    const simpler_scalar scalar = {(uint64_t)value, SIMPLER_INT64};
    return scalar;
}

static inline simpler_scalar simpler_float(float value) {
    simpler_scalar scalar = {0, SIMPLER_FLOAT32};
    memcpy(&scalar.bits, &value, sizeof value);
    return scalar;
}

static inline void simpler_add_scalar(simpler_task *task, simpler_scalar scalar) {
    size_t *count = &task->call.scalars.len;
    *count += *count <= SIMPLER_MAX_TASK_SCALARS;
    task->scalars[*count - 1] = scalar;
}

// Names it, and its new outputs, in errors and in deps.json. The text is copied. Beyond 64 bytes it is cut,
// and ends in a hash.
static inline void simpler_label(simpler_task *task, const char *label) {
    simpler_runtime()->make_task_label(simpler_text_of(label ? label : ""), task->label);
    task->call.label = task->label;
}

// Makes it wait for earlier tasks, whatever tensors they use. A second list replaces the first.
static inline void simpler_after(simpler_task *task, const uint64_t *ids, size_t count) {
    task->call.after.start = ids, task->call.after.len = count;
}

// Runs `count` copies of it, from 1 to 32767, each of which is told its index.
static inline void simpler_blocks(simpler_task *task, int64_t count) { task->call.blocks = simpler_narrow(count); }

// Starts no block until every block has its cores.
static inline void simpler_sync_start(simpler_task *task) { task->call.sync_start = 1; }

// Runs it only if the one element of `element`, read as a signed integer when the task is ready,
// compares so with `target`. The element is ordered like an input.
static inline void
simpler_predicate(simpler_task *task, const simpler_tensor *element, simpler_comparison comparison, int64_t target) {
    task->call.element = element, task->call.comparison = comparison, task->call.target = target;
}

// Counts it in timing slot 0 to 15.
static inline void simpler_timing_slot(simpler_task *task, uint32_t slot) {
    task->call.timing_slot = slot < 0xFF ? slot + 1 : 0xFF;
}

// Marks its tensor or scalar `index` for the args dump.
static inline void simpler_dump_tensor(simpler_task *task, size_t index) {
    if (index < SIMPLER_MAX_TASK_TENSORS) task->call.marks |= UINT64_C(1) << index;
}

static inline void simpler_dump_scalar(simpler_task *task, size_t index) {
    if (index < SIMPLER_MAX_TASK_SCALARS) task->call.marks |= UINT64_C(1) << (SIMPLER_MAX_TASK_TENSORS + index);
}

// Adds it to the graph, and gives its id. This waits while the ring is full.
#define simpler_submit(task) simpler_submit_at(task, SIMPLER_HERE)
static inline uint64_t simpler_submit_at(simpler_task *task, simpler_source source) {
    uint64_t id = SIMPLER_NO_TASK;
    simpler_need_at(task, 1, "task", source);
    task->call.size = sizeof task->call, task->call.source = source;
    task->call.tensors.start = task->tensors, task->call.scalars.start = task->scalars;
    if (task->call.label) task->call.label = task->label;  // The task may be a copy.
    SIMPLER_CALL(submit, &task->call, &id);
    return id;
}
