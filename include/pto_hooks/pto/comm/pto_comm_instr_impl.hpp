// Hooks for the transfers and signals between chips.
#pragma once

#ifndef SIMPLER_TYPED_HOOK
#include_next <pto/comm/pto_comm_instr_impl.hpp>
#else

// Two collectives have the names of tile instructions.
#undef TGATHER_IMPL
#undef TSCATTER_IMPL
#include_next <pto/comm/pto_comm_instr_impl.hpp>

// The group of chips is not reported, so the first operand is this chip's memory.
#define SIMPLER_COLLECTIVE_HOOK(name) \
    [[gnu::noinline]] static void name##_HOOK(auto &group, auto &...operands) { \
        if (::simpler::tiles::report(SIMPLER_EVENT_INSTRUCTION, #name, __builtin_return_address(0), operands...)) return; \
        const ::simpler::tiles::InLibrary in_library; \
        name##_IMPL(group, operands...); \
    }

// On a CPU the transfer is complete when the call returns.
#define SIMPLER_ASYNC_HOOK(name) \
    template <DmaEngine Engine> \
    [[gnu::noinline]] static AsyncEvent name##_HOOK(auto &to, auto &from, auto &...rest) { \
        if (::simpler::tiles::report(SIMPLER_EVENT_INSTRUCTION, #name, __builtin_return_address(0), to, from)) { \
            return AsyncEvent(0, Engine); \
        } \
        const ::simpler::tiles::InLibrary in_library; \
        return name##_IMPL<Engine>(to, from, rest...); \
    }

namespace pto::comm {
SIMPLER_TYPED_HOOK(TPUT) SIMPLER_HOOK(TGET) SIMPLER_HOOK(TNOTIFY) SIMPLER_HOOK(TWAIT)
SIMPLER_COLLECTIVE_HOOK(TBROADCAST) SIMPLER_COLLECTIVE_HOOK(TGATHER) SIMPLER_COLLECTIVE_HOOK(TSCATTER)
SIMPLER_ASYNC_HOOK(TGET_ASYNC) SIMPLER_ASYNC_HOOK(TPUT_ASYNC)

// Its loads, sums and stores report themselves.
[[gnu::always_inline]] inline void TREDUCE_HOOK(auto &&...arguments) {
    ::simpler::tiles::nesting.is_in_collective = true;
    TREDUCE_IMPL(arguments...);
    ::simpler::tiles::nesting.is_in_collective = false;
}
}  // namespace pto::comm

#define TBROADCAST_IMPL TBROADCAST_HOOK
#define TGATHER_IMPL TGATHER_HOOK
#define TGET_IMPL TGET_HOOK
#define TGET_ASYNC_IMPL TGET_ASYNC_HOOK
#define TNOTIFY_IMPL TNOTIFY_HOOK
#define TPUT_IMPL TPUT_HOOK
#define TPUT_ASYNC_IMPL TPUT_ASYNC_HOOK
#define TREDUCE_IMPL TREDUCE_HOOK
#define TSCATTER_IMPL TSCATTER_HOOK
#define TWAIT_IMPL TWAIT_HOOK
#endif
