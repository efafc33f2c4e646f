// A kernel's block and lane, under the names that sources written for hw-native-sys/simpler use.
#pragma once

#include "../simpler/kernel.h"

constexpr int32_t SPMD_LOCAL_CONTEXT_INDEX = SIMPLER_BLOCK_ARG, PAYLOAD_LOCAL_CONTEXT_INDEX = SIMPLER_BLOCK_ARG;
constexpr int32_t SPMD_GLOBAL_CONTEXT_INDEX = SIMPLER_CONTEXT_ARG, PAYLOAD_GLOBAL_CONTEXT_INDEX = SIMPLER_CONTEXT_ARG;

// The start of a simpler_block.
struct __attribute__((may_alias)) LocalContext {
#ifdef SIMPLER_A5
    int32_t s_block_idx, s_block_num;
#else
    int32_t block_idx, block_num;
#endif
};

// The start of a simpler_context.
struct __attribute__((may_alias)) GlobalContext {
    int32_t sub_block_id;
};

SIMPLER_INLINE int32_t get_block_idx(__gm__ int64_t *args) { return simpler_block_index(args); }
SIMPLER_INLINE int32_t get_block_num(__gm__ int64_t *args) { return simpler_block_count(args); }
SIMPLER_INLINE int32_t get_sub_block_id(__gm__ int64_t *args) { return simpler_lane(args); }
