// Defines hooks. The library's instruction NAME calls NAME_IMPL, which is its CPU code. The hook
// NAME_HOOK takes the same arguments, reports them, and calls that code if the simulator declines.
#pragma once

#include <mutex>

#include "operands.h"

namespace simpler::tiles {

// Which of the library's code this thread is inside.
struct Nesting {
    // That for an event.
    bool is_in_library;
    // A collective whose instructions are events, and which on an NPU has flags between them.
    bool is_in_collective;
};

[[gnu::visibility("hidden")]] inline thread_local Nesting nesting;

struct InLibrary {
    const bool was = nesting.is_in_library;
    InLibrary() { tell(true), nesting.is_in_library = true; }
    ~InLibrary() { nesting.is_in_library = was, tell(false); }

    void tell([[maybe_unused]] bool is_inside) const {
#ifdef SIMPLER_SANITIZE
        if (!was) synchronise(SIMPLER_EVENT_IN_LIBRARY, 0, 0, is_inside);
#endif
    }
};

// Tells the simulator which plain accesses are of tiles.
inline void report_buffers(const simpler_core_table *core) {
    simpler_operand operands[SIMPLER_OTHER_BUFFER]{};
    for (uint8_t buffer = 0; buffer < SIMPLER_OTHER_BUFFER; buffer++) {
        simpler_tile &tile = operands[buffer].tile;
        operands[buffer].kind = SIMPLER_OPERAND_TILE;
        tile.buffer = buffer;
        tile.address = reinterpret_cast<uintptr_t>(base_of(buffer));
        locate(tile);
    }
    const simpler_event event{.operands = operands, .operand_count = SIMPLER_OTHER_BUFFER, .kind = SIMPLER_EVENT_BUFFERS};
    core->report(core->core, &event);
}

// Returns whether the simulator has done the work.
[[gnu::noinline]] static bool send(simpler_event &event) {
    // A thread that the kernel has started is no core.
    if (!simpler_current) return false;
    event.is_nested = nesting.is_in_library;
#ifdef __PTO_AUTO__
    event.settings.is_automatic = true;
#else
    event.settings.is_automatic = nesting.is_in_collective;
#endif
    event.settings.is_early_version = is_early_version;
#ifndef NDEBUG
    event.settings.has_assertions = true;
#endif
#ifdef _DEBUG
    event.settings.needs_library = true;
#endif
#if SIMPLER_PTO_VERSION > 1
    // The library's own atomic stores take this lock.
    std::unique_lock<std::mutex> lock;
    if (event.settings.is_atomic_add) lock = std::unique_lock(pto::cpu::AtomicAddMutex());
#endif
    return simpler_report_event(&event);
}

template <auto... Modes, size_t Size, typename... Arguments>
[[gnu::always_inline]] inline bool report(uint8_t kind, const char (&name)[Size], const void *site, Arguments &...arguments) {
    simpler_operand operands[sizeof...(Arguments) + 1];
    simpler_event event{.site = site, .name = name, .operands = operands, .name_len = Size - 1, .kind = kind};
    (tiles::describe_mode(event.settings, Modes), ...);
    (tiles::describe(event, operands, arguments), ...);
    return tiles::send(event);
}

}  // namespace simpler::tiles

#define SIMPLER_UNWRAP(...) __VA_ARGS__

// One overload of a hook. `parameters` are its template's, `forwarded` names them, and `modes` are
// those that the simulator is told. A pop is reported once its tile has come, and all else before.
#define SIMPLER_HOOK_AS(name, kind, parameters, forwarded, modes) \
    template <SIMPLER_UNWRAP parameters, typename... Arguments> \
    [[gnu::noinline]] static void name##_HOOK(Arguments &&...arguments) { \
        const void *site = __builtin_return_address(0); \
        if constexpr (kind != SIMPLER_EVENT_POP) { \
            if (::simpler::tiles::report<SIMPLER_UNWRAP modes>(kind, #name, site, arguments...)) return; \
        } \
        { \
            const ::simpler::tiles::InLibrary in_library; \
            name##_IMPL<SIMPLER_UNWRAP forwarded>(arguments...); \
        } \
        if constexpr (kind == SIMPLER_EVENT_POP) { \
            ::simpler::tiles::report<SIMPLER_UNWRAP modes>(kind, #name, site, arguments...); \
        } \
    }

// No template parameter takes both types and values, so each order of them needs an overload.
// These are for template arguments that are so many types, and then any values.
#define SIMPLER_HOOK_0(name, kind) SIMPLER_HOOK_AS(name, kind, (auto... M), (M...), (M...))
#define SIMPLER_HOOK_1(name, kind) SIMPLER_HOOK_AS(name, kind, (class A, auto... M), (A, M...), (M...))
#define SIMPLER_HOOK_2(name, kind) SIMPLER_HOOK_AS(name, kind, (class A, class B, auto... M), (A, B, M...), (M...))
#define SIMPLER_HOOK_3(name, kind) \
    SIMPLER_HOOK_AS(name, kind, (class A, class B, class C, auto... M), (A, B, C, M...), (M...))

// An instruction whose template arguments are values, if it has any.
#define SIMPLER_HOOK(name) SIMPLER_HOOK_0(name, SIMPLER_EVENT_INSTRUCTION)

// An event whose template arguments may begin with up to three types.
#define SIMPLER_TYPED_EVENT(name, kind) \
    SIMPLER_HOOK_0(name, kind) SIMPLER_HOOK_1(name, kind) SIMPLER_HOOK_2(name, kind) SIMPLER_HOOK_3(name, kind)
#define SIMPLER_TYPED_HOOK(name) SIMPLER_TYPED_EVENT(name, SIMPLER_EVENT_INSTRUCTION)

// One more overload of an instruction's hook, for any other order.
#define SIMPLER_EXTRA_HOOK(name, parameters, forwarded) \
    SIMPLER_HOOK_AS(name, SIMPLER_EVENT_INSTRUCTION, parameters, forwarded, (M))
