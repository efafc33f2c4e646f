// The layouts and constants that C and C++ on the device share with the rest of simpler.
// Generated: cargo run -p simpler-abi --example header > include/simpler/abi.h
#pragma once

#include <stdint.h>

#ifdef __cplusplus
#define SIMPLER_CHECK(fact) static_assert(fact, #fact)
#else
#define SIMPLER_CHECK(fact) _Static_assert(fact, #fact)
#endif

#define SIMPLER_STAMP hc9437654e41d5742
#define SIMPLER_COMMAND_CLOSED 0x0u
#define SIMPLER_COMMAND_IDLE 0x7FFFFFFDu
#define SIMPLER_COMMAND_EXIT 0x7FFFFFF0u
#define SIMPLER_COND_IDLE 0xFFFFFFFFu
#define SIMPLER_COND_EXITED 0xFFFFFFFEu
#define SIMPLER_COND_FIN 0x80000000u
#define SIMPLER_KIND_AIC 0x0u
#define SIMPLER_KIND_AIV 0x1u
#define SIMPLER_HANDSHAKES_OFFSET 0x840u
#define SIMPLER_RELEASED_OFFSET 0x500u
#define SIMPLER_BLOCK_ARG 0x30u
#define SIMPLER_CONTEXT_ARG 0x31u
#define SIMPLER_PHYSICAL_ID_MASK 0xFFFu
#define SIMPLER_A2A3_COUNTER_HZ 0x2FAF080u
#define SIMPLER_A5_COUNTER_HZ 0x3B9ACA00u
#define SIMPLER_A5_PMU_BASE 0x4200u
#define SIMPLER_A5_PMU_READS(read) \
    read(counters[0], 0x10) \
    read(counters[1], 0x18) \
    read(counters[2], 0x20) \
    read(counters[3], 0x28) \
    read(counters[4], 0x30) \
    read(counters[5], 0x38) \
    read(counters[6], 0x40) \
    read(counters[7], 0x48) \
    read(counters[8], 0x50) \
    read(counters[9], 0x54) \
    read(total[0], 0x60) read(total[1], 0x64)

typedef enum simpler_data_type {
    SIMPLER_FLOAT32 = 0,
    SIMPLER_FLOAT16 = 1,
    SIMPLER_INT32 = 2,
    SIMPLER_INT16 = 3,
    SIMPLER_INT8 = 4,
    SIMPLER_UINT8 = 5,
    SIMPLER_BFLOAT16 = 6,
    SIMPLER_INT64 = 7,
    SIMPLER_UINT64 = 8,
    SIMPLER_UINT16 = 9,
    SIMPLER_UINT32 = 10,
    SIMPLER_BOOL = 11,
    SIMPLER_FP8E4M3FN = 12,
    SIMPLER_FP8E8M0 = 13,
    SIMPLER_FP4E2M1 = 14,
} simpler_data_type;

// Each type's name and size.
#define SIMPLER_DATA_TYPES(each) \
    each(FLOAT32, 4) \
    each(FLOAT16, 2) \
    each(INT32, 4) \
    each(INT16, 2) \
    each(INT8, 1) \
    each(UINT8, 1) \
    each(BFLOAT16, 2) \
    each(INT64, 8) \
    each(UINT64, 8) \
    each(UINT16, 2) \
    each(UINT32, 4) \
    each(BOOL, 1) \
    each(FP8E4M3FN, 1) \
    each(FP8E8M0, 1) \
    each(FP4E2M1, 1)

typedef enum simpler_pipe {
    SIMPLER_PIPE_MTE1 = 0,
    SIMPLER_PIPE_MTE2 = 1,
    SIMPLER_PIPE_MTE3 = 2,
    SIMPLER_PIPE_CUBE = 3,
    SIMPLER_PIPE_FIXP = 4,
    SIMPLER_PIPE_VECTOR = 5,
    SIMPLER_PIPE_SCALAR = 6,
} simpler_pipe;

typedef struct __attribute__((may_alias)) simpler_block {
    int32_t index;
    int32_t count;
    uint8_t private_8[32];
    uint64_t task;
} simpler_block;
SIMPLER_CHECK(sizeof(simpler_block) == 48);

typedef struct __attribute__((may_alias)) simpler_context {
    int32_t lane;
    uint8_t private_4[20];
    uint64_t window;
    uint8_t private_32[32];
    uint32_t counters[10];
    uint32_t total[2];
    uint8_t private_112[16];
} simpler_context;
SIMPLER_CHECK(sizeof(simpler_context) == 128);

typedef struct __attribute__((may_alias)) simpler_run {
    uint8_t private_0[16];
    uint64_t sync_base;
    uint8_t private_24[192];
} simpler_run;
SIMPLER_CHECK(sizeof(simpler_run) == 216);

typedef struct __attribute__((may_alias)) simpler_handshake {
    uint8_t private_0[4];
    uint32_t done;
    uint64_t payloads;
    uint32_t kind;
    uint32_t physical_id;
    uint8_t private_24[40];
} simpler_handshake;
SIMPLER_CHECK(sizeof(simpler_handshake) == 64);

typedef struct __attribute__((may_alias)) simpler_payload {
    uint64_t code;
    uint8_t private_8[2];
    uint16_t tensors;
    uint8_t private_12[2];
    uint8_t timed;
    uint8_t counted;
    uint8_t private_16[8];
    uint64_t receive;
    uint64_t start;
    uint64_t end;
    uint8_t private_48[16];
    int64_t args[50];
    uint8_t private_464[48];
} simpler_payload;
SIMPLER_CHECK(sizeof(simpler_payload) == 512);

typedef struct __attribute__((may_alias)) simpler_tensor {
    uint64_t buffer_addr;
    uint64_t buffer_size;
    uint64_t creator;
    uint64_t start_offset;
    uint8_t private_32[4];
    uint32_t rank;
    uint8_t data_type;
    uint8_t manual_dep;
    uint8_t is_contiguous;
    uint8_t private_43[1];
    uint32_t shape[5];
    uint64_t extent;
    uint32_t strides[5];
    uint8_t private_92[36];
} simpler_tensor;
SIMPLER_CHECK(sizeof(simpler_tensor) == 128);
