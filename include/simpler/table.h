// The tables through which code in a library reaches the runtime, as device/abi/src/table.rs defines them.
// kernel.h and orchestration.h are the way to use them.
//
// Within one version, structs only grow at their ends. A function that gives an int32_t gives 0, or
// -1 once the run has failed. Only the thread that was handed a table may use it.
#pragma once

#include <stddef.h>

#include "abi.h"

#define SIMPLER_VERSION 1u
#define SIMPLER_MAX_RANK 5
#define SIMPLER_MAX_TASK_TENSORS 32
#define SIMPLER_MAX_TASK_SCALARS 16
#define SIMPLER_TASK_LABEL_BYTES 64
// Marks a lane without a kernel.
#define SIMPLER_NO_KERNEL 0xFFFF
// The id of no task.
#define SIMPLER_NO_TASK UINT64_MAX

#define SIMPLER_SLICE(type) \
    struct {                \
        const type *start;  \
        size_t len;         \
    }

typedef SIMPLER_SLICE(char) simpler_text;
typedef SIMPLER_SLICE(uint32_t) simpler_axes;

enum { SIMPLER_STATUS_INVALID_ARGS = 5, SIMPLER_STATUS_FATAL = 9 };
enum { SIMPLER_LOG_ERROR = 1, SIMPLER_LOG_WARN, SIMPLER_LOG_INFO, SIMPLER_LOG_DEBUG };

typedef enum simpler_access {
    SIMPLER_ACCESS_INPUT,
    SIMPLER_ACCESS_OUTPUT,
    SIMPLER_ACCESS_INOUT,
    SIMPLER_ACCESS_OUTPUT_EXISTING,
    SIMPLER_ACCESS_NO_DEP,
} simpler_access;

typedef enum simpler_comparison {
    SIMPLER_EQ = 1,
    SIMPLER_NE,
    SIMPLER_GT,
    SIMPLER_LT,
    SIMPLER_GE,
    SIMPLER_LE,
} simpler_comparison;

// A place in the source.
typedef struct simpler_source {
    simpler_text file;
    uint32_t line;
} simpler_source;

typedef struct simpler_scalar {
    uint64_t bits;  // The value, zero-extended.
    uint64_t data_type;
} simpler_scalar;

typedef struct simpler_task_tensor {
    simpler_tensor *tensor;  // For a new output: its type and shape, overwritten with the result.
    uint8_t access;
    uint8_t is_filled;  // Whether a new output's elements start as first_value.
    uint64_t first_value;
} simpler_task_tensor;

typedef struct simpler_task_call {
    size_t size;
    uint16_t kernels[3];  // For the AIC, AIV0 and AIV1.
    uint16_t blocks;      // 0 for an allocation.
    uint8_t sync_start;
    uint8_t early_resolve;
    uint8_t timing_slot;  // Plus one.
    uint8_t comparison;
    uint8_t reserved[4];
    const simpler_tensor *element;  // Of the predicate, if there is one.
    int64_t target;
    uint64_t marks;  // For the args dump: bit i for tensor i, and 32 + i for scalar i.
    SIMPLER_SLICE(simpler_task_tensor) tensors;
    SIMPLER_SLICE(simpler_scalar) scalars;
    SIMPLER_SLICE(uint64_t) after;
    simpler_source source;
    const char *label;  // What make_task_label has made, or null.
} simpler_task_call;

typedef void simpler_fail_function(void *, uint32_t status, simpler_text message, simpler_text site);

// For an orchestration function. Those that act on the run take `runtime` first.
typedef struct simpler_table {
    uint32_t size;
    uint32_t version;
    void *runtime;
    uint32_t clusters;
    SIMPLER_SLICE(simpler_tensor) tensors;
    SIMPLER_SLICE(simpler_scalar) scalars;
    int32_t (*submit)(void *, const simpler_task_call *, uint64_t *id);
    int32_t (*begin_scope)(void *, uint32_t is_manual, const simpler_source *);
    void (*end_scope)(void *);
    int32_t (*read)(void *, const simpler_tensor *, const simpler_source *, uint64_t *bits);
    int32_t (*write)(void *, const simpler_tensor *, const simpler_source *, uint64_t bits);
    simpler_fail_function *fail;
    int32_t (*describe)(void *, simpler_tensor *, simpler_axes shape, const simpler_source *);
    int32_t (*view)(void *, simpler_tensor *, const uint32_t *shape, const uint32_t *offset, const simpler_source *);
    int32_t (*slice)(
        void *, simpler_tensor *, uint32_t dim, uint32_t start, uint32_t end, uint32_t step, const simpler_source *
    );
    int32_t (*permute)(void *, simpler_tensor *, simpler_axes order, const simpler_source *);
    int32_t (*reshape)(void *, simpler_tensor *, simpler_axes shape, const simpler_source *);
    simpler_tensor *(*keep)(void *, size_t count);
    int32_t (*pause)(void *);
    void (*log)(void *, uint32_t level, simpler_text line);
    uint32_t log_level;
    void (*make_task_label)(simpler_text, char label[SIMPLER_TASK_LABEL_BYTES]);
    void (*label_tensor)(simpler_text, simpler_tensor *);
} simpler_table;

// For a kernel in the simulator. Each function takes `core` first.
typedef struct simpler_core_table {
    uint32_t size;
    uint32_t version;
    void *core;
    uint32_t tensors;
    uint32_t scalars;
    uint32_t lane;
    simpler_fail_function *fail;
    void (*enter)(void *, uint32_t pipe, uint32_t unit, uint64_t amount);
    void (*leave)(void *);
    int32_t (*barrier)(void *);
    void (*declare_cost)(void *, uint64_t nanos);
    void *(*shared)(void *, uint64_t key, size_t bytes);
    int32_t (*report)(void *, const void *event);
    uint32_t is_a5;
    void *watch;
} simpler_core_table;
