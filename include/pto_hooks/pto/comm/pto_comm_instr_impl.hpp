// Hooks for the transfers and signals between chips.
#pragma once

#include_next <pto/comm/pto_comm_instr_impl.hpp>

#ifdef SIMPLER_TYPED_HOOK
namespace pto::comm {
SIMPLER_TYPED_HOOK(TPUT) SIMPLER_HOOK(TGET) SIMPLER_HOOK(TNOTIFY) SIMPLER_HOOK(TWAIT)
}

#define TGET_IMPL TGET_HOOK
#define TNOTIFY_IMPL TNOTIFY_HOOK
#define TPUT_IMPL TPUT_HOOK
#define TWAIT_IMPL TWAIT_HOOK
#endif
