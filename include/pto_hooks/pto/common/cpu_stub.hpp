// This folder comes before the PTO library's on the search path. Each file includes the library's
// file of its name, and adds hooks. The toolchain defines SIMPLER_PTO_VERSION only for a version
// that it recognises; any other is left as it is.
//
// The hooks here report flags and barriers, which the library's CPU code ignores.
#pragma once

#ifndef SIMPLER_PTO_VERSION
#include_next <pto/common/cpu_stub.hpp>
#else

#include <simpler/tiles.h>

#define set_flag unreported_set_flag
#define wait_flag unreported_wait_flag
#define pipe_barrier unreported_pipe_barrier
#if defined(SIMPLER_SANITIZE) && SIMPLER_PTO_VERSION > 1
#define dcci unreported_dcci
#define cache_line_t unreported_cache_line_t
#include_next <pto/common/cpu_stub.hpp>
#undef dcci
#undef cache_line_t

// The library's own does not tell one line from all.
struct cache_line_t {
    static constexpr int SINGLE_CACHE_LINE = 0, ENTIRE_DATA_CACHE = 1, CACHELINE_OUT = 2;
};

inline void dcci(const volatile void *line, int lines, int = 0) {
    simpler_wrote_back(lines == cache_line_t::ENTIRE_DATA_CACHE ? nullptr : line);
}
#else
#include_next <pto/common/cpu_stub.hpp>
#endif
#undef set_flag
#undef wait_flag
#undef pipe_barrier

namespace simpler::tiles {

constexpr uint32_t pipe_code(pipe_t pipe) {
    switch (pipe) {
    case PIPE_S: return SIMPLER_PIPE_SCALAR;
    case PIPE_V: return SIMPLER_PIPE_VECTOR;
    case PIPE_M: return SIMPLER_PIPE_CUBE;
    case PIPE_MTE1: return SIMPLER_PIPE_MTE1;
    case PIPE_MTE2: return SIMPLER_PIPE_MTE2;
    case PIPE_MTE3: return SIMPLER_PIPE_MTE3;
    case PIPE_FIX: return SIMPLER_PIPE_FIXP;
    case PIPE_ALL: return SIMPLER_ALL_PIPES;
    default: return UINT32_MAX;
    }
}

// A thread that the kernel has started is no core, and reports nothing.
[[gnu::noinline]] static void synchronise(uint8_t kind, uint32_t from = 0, uint32_t to = 0, uint32_t id = 0) {
    simpler_event event{};
    event.site = __builtin_return_address(0);
    event.kind = kind, event.from = from, event.to = to, event.id = id;
    if (simpler_current) simpler_report_event(&event);
}

}  // namespace simpler::tiles

[[gnu::always_inline]] inline void set_flag(pipe_t from, pipe_t to, int id) {
    using namespace simpler::tiles;
    synchronise(SIMPLER_EVENT_SET_FLAG, pipe_code(from), pipe_code(to), id);
}

[[gnu::always_inline]] inline void wait_flag(pipe_t from, pipe_t to, int id) {
    using namespace simpler::tiles;
    synchronise(SIMPLER_EVENT_WAIT_FLAG, pipe_code(from), pipe_code(to), id);
}

[[gnu::always_inline]] inline void pipe_barrier(pipe_t pipe) {
    using namespace simpler::tiles;
    synchronise(SIMPLER_EVENT_BARRIER, pipe_code(pipe));
}

#endif
