// A kernel's block and lane, under the names that sources written for hw-native-sys/simpler use.
#pragma once

#include "../simpler/kernel.h"

SIMPLER_INLINE int32_t get_block_idx(__gm__ int64_t *args) { return simpler_block_index(args); }
SIMPLER_INLINE int32_t get_block_num(__gm__ int64_t *args) { return simpler_block_count(args); }
SIMPLER_INLINE int32_t get_sub_block_id(__gm__ int64_t *args) { return simpler_lane(args); }
