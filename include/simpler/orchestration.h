// What an orchestration function needs, in C or C++, for either runtime and any platform.
//
// A call that fails the run does not return, so no result needs checking. Each name in lower case
// that is a macro passes its line to the function of that name with `_at`.
#pragma once

#include "shim.h"

// Opens the definition of an orchestration function, and exports it as `name`.
#ifdef __cplusplus
#define SIMPLER_ORCHESTRATION(name) extern "C" __attribute__((visibility("default"))) void name(const simpler_table *)
extern "C" {
#else
#define SIMPLER_ORCHESTRATION(name) \
    __attribute__((visibility("default"))) void name(__attribute__((unused)) const simpler_table *simpler_unused)
#endif

static inline const simpler_table *simpler_runtime(void) { return (const simpler_table *)simpler_current->table; }

// Calls a function of the table, and leaves the orchestration if that has failed the run.
#define SIMPLER_CALL(function, ...) simpler_check(simpler_runtime()->function(simpler_current->runtime, __VA_ARGS__))

typedef struct simpler_entry {
    void (*function)(const simpler_table *);
    // Gives the least number of arguments, or is null.
    int32_t (*config)(const simpler_table *);
} simpler_entry;

static inline void simpler_start(void *argument) {
    const simpler_entry *entry = (const simpler_entry *)argument;
    const simpler_table *table = simpler_runtime();
    const int32_t expected = entry->config ? entry->config(table) : 0;
    if (expected > (int32_t)(table->tensors.len + table->scalars.len)) {
        simpler_fail_at(
            SIMPLER_STATUS_INVALID_ARGS, simpler_source_at("", 0),
            "it expects %d arguments, but the run has %zu tensors and %zu scalars", expected, table->tensors.len,
            table->scalars.len
        );
    }
    entry->function(table);
}

SIMPLER_EXPORT int32_t simpler_shim_orchestrate(
    const simpler_table *table, void (*function)(const simpler_table *), int32_t (*config)(const simpler_table *)
) {
    simpler_entry entry = {function, config};
    if (table->size < sizeof *table) {
        const simpler_text message = simpler_text_of("the library was built for a later runtime");
        table->fail(table->runtime, SIMPLER_STATUS_INVALID_ARGS, message, simpler_text_of(""));
        return -1;
    }
    simpler_frame frame;
    frame.table = table, frame.runtime = table->runtime, frame.fail = table->fail;
    simpler_guard(&frame, simpler_start, &entry);
    return 0;
}

// ---- The run

static inline size_t simpler_run_tensor_count(void) { return simpler_runtime()->tensors.len; }
static inline size_t simpler_run_scalar_count(void) { return simpler_runtime()->scalars.len; }
// Each has one matrix core and two vector cores.
static inline uint32_t simpler_clusters(void) { return simpler_runtime()->clusters; }

static inline size_t simpler_index_at(const char *what, size_t index, size_t count, simpler_source source) {
    if (index < count) return index;
    simpler_fail_at(
        SIMPLER_STATUS_INVALID_ARGS, source, "asked for %s %zd, but the number given is %zu", what, index, count
    );
}

// The run's arguments. Tensors and scalars are each numbered from 0.
#define simpler_run_tensor(index) \
    (simpler_runtime()->tensors.start[simpler_index_at("tensor", index, simpler_run_tensor_count(), SIMPLER_HERE)])
#define simpler_run_scalar(index) \
    (simpler_runtime()->scalars.start[simpler_index_at("scalar", index, simpler_run_scalar_count(), SIMPLER_HERE)])

// Writes a line in printf's form to the log, at SIMPLER_LOG_ERROR, _WARN, _INFO or _DEBUG.
__attribute__((format(printf, 2, 3))) static inline void simpler_log(uint32_t level, const char *format, ...) {
    if (level > simpler_runtime()->log_level) return;
    char line[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    simpler_runtime()->log(simpler_current->runtime, level, simpler_text_of(line));
}

// ---- Views. None copies data.

// The box of size `shape` whose first element is at `offset`. Both have a number for each dimension.
#define simpler_view(...) simpler_view_at(__VA_ARGS__, SIMPLER_HERE)
static inline simpler_tensor
simpler_view_at(const simpler_tensor *tensor, const uint32_t *shape, const uint32_t *offset, simpler_source source) {
    simpler_need_at(tensor, 1, "tensor", source);
    simpler_tensor view = *tensor;
    SIMPLER_CALL(view, &view, shape, offset, &source);
    return view;
}

// Every `step`th index of dimension `dim`, from `start` and below `end`.
#define simpler_slice(...) simpler_slice_at(__VA_ARGS__, SIMPLER_HERE)
static inline simpler_tensor simpler_slice_at(
    const simpler_tensor *tensor, uint32_t dim, uint32_t start, uint32_t end, uint32_t step, simpler_source source
) {
    simpler_need_at(tensor, 1, "tensor", source);
    simpler_tensor view = *tensor;
    SIMPLER_CALL(slice, &view, dim, start, end, step, &source);
    return view;
}

// The same elements with dimension order[i] as dimension i.
#define simpler_permute(...) simpler_permute_at(__VA_ARGS__, SIMPLER_HERE)
static inline simpler_tensor
simpler_permute_at(const simpler_tensor *tensor, const uint32_t *order, simpler_source source) {
    simpler_need_at(tensor, 1, "tensor", source);
    simpler_tensor view = *tensor;
    const simpler_axes axes = {order, view.rank};
    SIMPLER_CALL(permute, &view, axes, &source);
    return view;
}

// The same elements in another shape. The view must be contiguous.
#define simpler_reshape(...) simpler_reshape_at(__VA_ARGS__, SIMPLER_HERE)
static inline simpler_tensor
simpler_reshape_at(const simpler_tensor *tensor, uint32_t rank, const uint32_t *shape, simpler_source source) {
    simpler_need_at(tensor, 1, "tensor", source);
    simpler_tensor view = *tensor;
    const simpler_axes axes = {shape, rank};
    SIMPLER_CALL(reshape, &view, axes, &source);
    return view;
}

// The same view under a name for errors and deps.json, which views made from it keep. The text is copied.
// Beyond 32 bytes it is cut, and ends in a hash.
#define simpler_with_label(...) simpler_with_label_at(__VA_ARGS__, SIMPLER_HERE)
static inline simpler_tensor
simpler_with_label_at(const simpler_tensor *tensor, const char *label, simpler_source source) {
    simpler_need_at(tensor, 1, "tensor", source);
    simpler_tensor view = *tensor;
    simpler_runtime()->label_tensor(simpler_text_of(label ? label : ""), &view);
    return view;
}

static inline simpler_tensor
simpler_element_at(const simpler_tensor *tensor, const uint32_t *index, simpler_source source) {
    const uint32_t ones[SIMPLER_MAX_RANK] = {1, 1, 1, 1, 1};
    return simpler_view_at(tensor, ones, index, source);
}

// The bits of the element at `index`, once the tasks submitted so far have written it.
#define simpler_read(...) simpler_read_at(__VA_ARGS__, SIMPLER_HERE)
static inline uint64_t simpler_read_at(const simpler_tensor *tensor, const uint32_t *index, simpler_source source) {
    const simpler_tensor element = simpler_element_at(tensor, index, source);
    uint64_t bits = 0;
    SIMPLER_CALL(read, &element, &source, &bits);
    return bits;
}

// Sets them, once the tasks submitted so far have done with it.
#define simpler_write(...) simpler_write_at(__VA_ARGS__, SIMPLER_HERE)
static inline void
simpler_write_at(const simpler_tensor *tensor, const uint32_t *index, uint64_t bits, simpler_source source) {
    const simpler_tensor element = simpler_element_at(tensor, index, source);
    SIMPLER_CALL(write, &element, &source, bits);
}

// ---- Scopes. A task keeps its slot until its scope has ended, and its new outputs at least as long.

#define simpler_begin_scope() simpler_begin_scope_at(0, SIMPLER_HERE)
// Its tasks are ordered by simpler_after alone.
#define simpler_begin_manual_scope() simpler_begin_scope_at(1, SIMPLER_HERE)
static inline void simpler_begin_scope_at(uint32_t is_manual, simpler_source source) {
    SIMPLER_CALL(begin_scope, is_manual, &source);
}

static inline void simpler_end_scope(void) { simpler_runtime()->end_scope(simpler_current->runtime); }

#ifdef __cplusplus
}
#endif

#include "task.h"
