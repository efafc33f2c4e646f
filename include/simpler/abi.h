// The layouts and constants that C++ on the AICores shares with the rest of simpler.
// Generated: cargo run -p simpler-abi --example header > include/simpler/abi.h
#pragma once

#include <cstdint>

#define SIMPLER_STAMP h6846ae4671e346a6
#define SIMPLER_COMMAND_CLOSED 0x0u
#define SIMPLER_COMMAND_IDLE 0x7FFFFFFDu
#define SIMPLER_COMMAND_EXIT 0x7FFFFFF0u
#define SIMPLER_COND_IDLE 0xFFFFFFFFu
#define SIMPLER_COND_EXITED 0xFFFFFFFEu
#define SIMPLER_COND_FIN 0x80000000u
#define SIMPLER_KIND_AIC 0x0u
#define SIMPLER_KIND_AIV 0x1u
#define SIMPLER_HANDSHAKES_OFFSET 0x780u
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

struct simpler_context {
    uint8_t private_0[24];
    uint64_t window;
    uint8_t private_32[32];
    uint32_t counters[10];
    uint32_t total[2];
    uint8_t private_112[16];
};
static_assert(sizeof(simpler_context) == 128);

struct simpler_run {
    uint8_t private_0[16];
    uint64_t sync_base;
    uint8_t private_24[192];
};
static_assert(sizeof(simpler_run) == 216);

struct simpler_handshake {
    uint8_t private_0[4];
    uint32_t done;
    uint64_t payloads;
    uint32_t kind;
    uint32_t physical_id;
    uint8_t private_24[40];
};
static_assert(sizeof(simpler_handshake) == 64);

struct simpler_payload {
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
};
static_assert(sizeof(simpler_payload) == 512);

struct simpler_tensor {
    uint64_t buffer_addr;
    uint64_t buffer_size;
    uint8_t private_16[8];
    uint64_t start_offset;
    uint8_t private_32[4];
    uint32_t rank;
    uint8_t data_type;
    uint8_t private_41[3];
    uint32_t shape[5];
    uint64_t extent;
    uint32_t strides[5];
    uint8_t private_92[36];
};
static_assert(sizeof(simpler_tensor) == 128);
