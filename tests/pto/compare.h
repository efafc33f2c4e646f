// Runs instructions twice on the same memory, in the executor and in the library's own code.
#pragma once

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include <pto/pto-inst.hpp>

using namespace pto;

// How much of global memory, and of each buffer, a comparison covers.
constexpr size_t BYTES = 65536;
constexpr bool IS_EARLY = SIMPLER_PTO_VERSION == 1;

static char *global_memory;

// Stands between the hooks and the simulator while it lives.
struct Tap {
    static inline thread_local Tap *current;
    const simpler_core_table *const real = simpler_core();
    simpler_core_table table = *real;
    const bool forwards;
    std::string declined, events;

    explicit Tap(bool forwards) : forwards(forwards) {
        current = this, table.report = report;
        simpler_current->table = &table;
    }
    ~Tap() { simpler_current->table = real; }

    static int32_t report(void *core, const void *message) {
        Tap &tap = *current;
        const auto &event = *static_cast<const simpler_event *>(message);
        const int32_t outcome = tap.forwards ? tap.real->report(core, message) : 1;
        const std::string name = event.name ? event.name : "";
        if (event.kind == SIMPLER_EVENT_INSTRUCTION) {
            // The statements under test have no flags.
            const simpler_event barrier{.from = SIMPLER_ALL_PIPES, .kind = SIMPLER_EVENT_BARRIER};
            tap.real->report(core, &barrier);
            tap.events += name + " ";
            if (outcome != 0) tap.declined += " " + name;
        } else if (!event.is_nested) {
            const char *kinds[] = {"", "set", "wait", "barrier", "push", "pop", "free", "all"};
            tap.events += kinds[event.kind] + std::to_string(event.from) + std::to_string(event.to) + " ";
        }
        return outcome;
    }
};

template <typename T>
static void randomise(char *memory, std::mt19937 &random) {
    const float edges[] = {0.0f, -0.0f, INFINITY, -INFINITY, NAN, 1e-40f, 3e-6f, 2.5f, -0.5f, 3e38f};
    for (T *value = reinterpret_cast<T *>(memory); value < reinterpret_cast<T *>(memory + BYTES); value++) {
        if constexpr (std::is_integral_v<T>) {
            *value = static_cast<int32_t>(random()) >> (sizeof(T) == 4 ? 4 : 0);
        } else {
            const float any = static_cast<int32_t>(random()) * 0x1p-28f;
            *value = static_cast<T>(random() % 1024 ? any : edges[random() % std::size(edges)]);
        }
    }
}

// All memory after `body` has run on random values of `In`, and of `Sum` in the accumulator.
template <typename In, typename Sum = std::conditional_t<std::is_integral_v<In>, int32_t, float>>
[[gnu::noinline]] static std::string memory_after(void (*body)(), uint32_t seed) {
    auto &model = NPUMemoryModel::Instance();
    char *const parts[] = {global_memory,      model.GetUBBase(),  model.GetL1Base(),
                           model.GetL0ABase(), model.GetL0BBase(), model.GetL0CBase()};
    std::mt19937 random(seed);
    for (char *part : parts) part == parts[5] ? randomise<Sum>(part, random) : randomise<In>(part, random);
    body();
    std::string all;
    for (char *part : parts) all.append(part, BYTES);
    return all;
}

// Which NaN a result is may differ; nothing else may.
template <typename In, typename Out>
[[gnu::noinline]] static void compare(simpler_source source, bool must_execute, void (*body)()) {
    std::string results[2], declined;
    for (bool forwards : {false, true}) {
        Tap tap(forwards);
        results[forwards] = memory_after<In>(body, source.line);
        declined = tap.declined;
    }
    if (must_execute && !declined.empty()) simpler_fail_at(SIMPLER_STATUS_FATAL, source, "declined:%s", declined.c_str());
    for (size_t at = 0; at < results[0].size(); at += sizeof(Out)) {
        if (memcmp(&results[0][at], &results[1][at], sizeof(Out)) == 0) continue;
        Out expected, found;
        memcpy(&expected, &results[0][at], sizeof(Out)), memcpy(&found, &results[1][at], sizeof(Out));
        if (expected != expected && found != found) continue;
        simpler_fail_at(
            SIMPLER_STATUS_FATAL, source, "with elements of %zu and %zu bytes, byte %zu of part %zu holds %a and not %a",
            sizeof(In), sizeof(Out), at % BYTES, at / BYTES, static_cast<double>(found), static_cast<double>(expected)
        );
    }
}

// The executor does these statements itself, to the library's bits.
#define AGREE(In, Out, ...) compare<In, Out>(SIMPLER_HERE, true, [] { __VA_ARGS__; })
// It may leave them to the library, unless `must_execute`.
#define AGREE_IF(must_execute, In, Out, ...) compare<In, Out>(SIMPLER_HERE, must_execute, [] { __VA_ARGS__; })

// A tile at `Offset` of its buffer.
template <typename T, size_t Offset = 0>
static T &at() {
    static thread_local T tile;
    TASSIGN(tile, Offset);
    return tile;
}

template <typename T, int Rows, int Cols, int RowStride, int ColStride = 1, Layout Order = Layout::ND>
static auto &global() {
    static thread_local GlobalTensor<T, Shape<1, 1, 1, Rows, Cols>, Stride<1, 1, 1, RowStride, ColStride>, Order> view(nullptr);
    TASSIGN(view, reinterpret_cast<T *>(global_memory));
    return view;
}

static void begin(int64_t *args) { global_memory = SIMPLER_DATA(char, simpler_tensor_arg(args, 0)); }

static void finish(int64_t *args, int row) { std::fill_n(SIMPLER_DATA(float, simpler_tensor_arg(args, 1)) + 16 * row, 16, 1.0f); }
