// The graphs of the `synthetic` workload on Taskflow and on oneTBB's flow graph, with explicit edges.
//
// Usage: graphs taskflow|tbb chain|stencil TASKS WIDTH
// Builds and runs the graph once to warm up and once timed, then prints `build_ns run_ns`.
// Exits with 1 if a result differs from running the tasks one by one, and with 2 on a usage error.

#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/info.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdint>
#include <deque>
#include <iostream>
#include <string_view>
#include <taskflow/taskflow.hpp>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

struct Timing {
    std::chrono::nanoseconds build, run;
};

struct alignas(64) Cell {
    uint64_t value = 0;
    bool operator==(const Cell&) const = default;
};

uint64_t mix(uint64_t value, uint64_t task) {
    return (value ^ (value >> 29)) * 0x9E3779B97F4A7C15 + task + 1;
}

// Each task updates the one cell, after the task before it.
struct Chain {
    static constexpr size_t width = 1;
    Cell cell;

    void execute(size_t task) { cell.value = mix(cell.value, task); }

    void for_each_producer(size_t task, auto visit) const {
        if (task > 0) visit(task - 1);
    }

    bool operator==(const Chain&) const = default;
};

// Each step reads one row and updates the other; a task reads its own column and the two beside it.
struct Stencil {
    size_t width;
    std::vector<Cell> cells = std::vector<Cell>(2 * width);

    void for_each_neighbour(size_t column, auto visit) const {
        if (column > 0) visit(column - 1);
        visit(column);
        if (column + 1 < width) visit(column + 1);
    }

    void execute(size_t task) {
        const size_t step = task / width, column = task % width;
        uint64_t sum = 0;
        for_each_neighbour(column, [&](size_t x) { sum += cells[step % 2 * width + x].value; });
        uint64_t& out = cells[(step + 1) % 2 * width + column].value;
        out = mix(out + sum, task);
    }

    void for_each_producer(size_t task, auto visit) const {
        const size_t step = task / width, column = task % width;
        if (step > 0) for_each_neighbour(column, [&](size_t x) { visit((step - 1) * width + x); });
    }

    bool operator==(const Stencil&) const = default;
};

struct Taskflow {
    // Taskflow's own default ignores the affinity mask; oneTBB's honours it.
    tf::Executor executor{static_cast<size_t>(tbb::info::default_concurrency())};

    Timing run(auto& work, size_t tasks) {
        const auto start = Clock::now();
        tf::Taskflow graph;
        std::vector<tf::Task> nodes;
        nodes.reserve(tasks);
        for (size_t task = 0; task < tasks; ++task) {
            nodes.push_back(graph.emplace([&work, task] { work.execute(task); }));
            work.for_each_producer(task, [&](size_t from) { nodes[from].precede(nodes[task]); });
        }
        const auto built = Clock::now();
        executor.run(graph).wait();
        return {built - start, Clock::now() - built};
    }
};

struct Tbb {
    using Message = tbb::flow::continue_msg;

    // Small bodies call for the `lightweight` policy, which runs a node in its producer's stack
    // frame. A long path would overflow the stack, so one step in this many spawns tasks instead.
    static constexpr size_t steps_per_spawn = 256;

    Timing run(auto& work, size_t tasks) {
        const auto start = Clock::now();
        tbb::flow::graph graph;
        std::deque<tbb::flow::continue_node<Message>> spawned;
        std::deque<tbb::flow::continue_node<Message, tbb::flow::lightweight>> inlined;
        std::vector<tbb::flow::sender<Message>*> nodes;
        nodes.reserve(tasks);
        const auto add = [&](auto& pool, size_t task) {
            auto& node = pool.emplace_back(graph, [&work, task](Message) { work.execute(task); });
            nodes.push_back(&node);
            work.for_each_producer(task, [&](size_t from) { make_edge(*nodes[from], node); });
        };
        for (size_t task = 0; task < tasks; ++task) {
            if (task / work.width % steps_per_spawn == 0) {
                add(spawned, task);
            } else {
                add(inlined, task);
            }
        }
        const auto built = Clock::now();
        for (size_t root = 0; root < std::min(work.width, tasks); ++root) spawned[root].try_put({});
        graph.wait_for_all();
        return {built - start, Clock::now() - built};
    }
};

int measure(auto library, const auto& initial, size_t tasks) {
    auto expected = initial, warm_up = initial, timed = initial;
    for (size_t task = 0; task < tasks; ++task) expected.execute(task);
    library.run(warm_up, tasks);
    const Timing timing = library.run(timed, tasks);
    if (warm_up != expected || timed != expected) {
        std::cerr << "graphs: the result differs from running the tasks one by one\n";
        return 1;
    }
    std::cout << timing.build.count() << ' ' << timing.run.count() << '\n';
    return 0;
}

bool parse(std::string_view text, size_t& number) {
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, number);
    return error == std::errc{} && stop == end;
}

int usage() {
    std::cerr << "usage: graphs taskflow|tbb chain|stencil TASKS WIDTH (WIDTH is at least 1)\n";
    return 2;
}

}  // namespace

int main(int argc, char** argv) {
    size_t tasks = 0, width = 0;
    if (argc != 5 || !parse(argv[3], tasks) || !parse(argv[4], width) || width == 0) return usage();
    const std::string_view library = argv[1], shape = argv[2];
    const auto measure_on_library = [&](const auto& work) {
        if (library == "taskflow") return measure(Taskflow{}, work, tasks);
        if (library == "tbb") return measure(Tbb{}, work, tasks);
        return usage();
    };
    if (shape == "chain") return measure_on_library(Chain{});
    if (shape == "stencil") return measure_on_library(Stencil{width});
    return usage();
}
