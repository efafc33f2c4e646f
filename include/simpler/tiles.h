// A kernel's tile instructions, flags and barriers, as the simulator reads them. The Rust crate
// simpler-tile has the same layouts, and describes each field.
#pragma once

#include <stdbool.h>

#include "kernel.h"

#define SIMPLER_PACKED_TYPE 254
#define SIMPLER_OTHER_TYPE 255
#define SIMPLER_ALL_PIPES 7

enum { SIMPLER_UB, SIMPLER_L1, SIMPLER_L0A, SIMPLER_L0B, SIMPLER_L0C, SIMPLER_OTHER_BUFFER, SIMPLER_BIAS, SIMPLER_SCALING };
enum { SIMPLER_INDEX_FOLLOW, SIMPLER_INDEX_SKIP, SIMPLER_INDEX_CLAMP, SIMPLER_INDEX_WRAP };
enum { SIMPLER_LAYOUT_ND, SIMPLER_LAYOUT_DN, SIMPLER_LAYOUT_NZ, SIMPLER_LAYOUT_OTHER };
enum {
    SIMPLER_OPERAND_OPAQUE,
    SIMPLER_OPERAND_TILE,
    SIMPLER_OPERAND_GLOBAL,
    SIMPLER_OPERAND_SCALAR,
    SIMPLER_OPERAND_FIFO
};
enum {
    SIMPLER_EVENT_INSTRUCTION,
    SIMPLER_EVENT_SET_FLAG,
    SIMPLER_EVENT_WAIT_FLAG,
    SIMPLER_EVENT_BARRIER,
    SIMPLER_EVENT_PUSH,
    SIMPLER_EVENT_POP,
    SIMPLER_EVENT_FREE,
    SIMPLER_EVENT_SYNC_ALL,
    SIMPLER_EVENT_BUFFERS,
    SIMPLER_EVENT_IN_LIBRARY
};

typedef struct simpler_element {
    uint8_t code, bytes;
} simpler_element;

typedef struct simpler_tile {
    uint64_t address, offset, pad;
    uint32_t buffer_bytes, rows, cols, valid_rows, valid_cols;
    uint16_t box_rows, box_cols;
    simpler_element element;
    uint8_t buffer;
    bool is_row_major, is_box_row_major, is_padded;
} simpler_tile;

typedef struct simpler_global {
    uint64_t address;
    int64_t shape[5], strides[5];
    simpler_element element;
    uint8_t layout;
} simpler_global;

typedef struct simpler_number {
    uint64_t bits;
    simpler_element element;
} simpler_number;

typedef struct simpler_fifo {
    uint64_t address;
    uint32_t slot_bytes, slots;
    uint8_t id;
    bool has_unit_flag;
} simpler_fifo;

typedef struct simpler_operand {
    uint32_t kind;
    union {
        simpler_tile tile;
        simpler_global global;
        simpler_number scalar;
        simpler_fifo fifo;
    };
} simpler_operand;

typedef struct simpler_settings {
    uint8_t rounding;
    bool is_atomic_add, is_split, needs_library, is_early_version, has_assertions;
    bool is_automatic, has_unit_flag, is_by_row;
    uint8_t out_of_range;
} simpler_settings;

typedef struct simpler_event {
    const void *site;
    const char *name;
    const simpler_operand *operands;
    uint32_t name_len, operand_count, from, to, id;
    uint8_t kind;
    simpler_settings settings;
    bool is_nested;
} simpler_event;

// Returns whether the simulator has done the event's work. If the kernel has failed, it does not return.
static inline bool simpler_report_event(const simpler_event *event) {
    const simpler_core_table *table = simpler_core();
    const int32_t outcome = table->report(table->core, event);
    simpler_check(outcome < 0);
    return outcome == 0;
}
