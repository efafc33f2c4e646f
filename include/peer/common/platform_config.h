// The chip's figures that sources written for hw-native-sys/simpler use.
#pragma once

#include "../../simpler/abi.h"

#ifdef SIMPLER_A5
constexpr uint64_t PLATFORM_PROF_SYS_CNT_FREQ = SIMPLER_A5_COUNTER_HZ;
#else
constexpr uint64_t PLATFORM_PROF_SYS_CNT_FREQ = SIMPLER_A2A3_COUNTER_HZ;
#endif
