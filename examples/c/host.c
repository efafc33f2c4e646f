// Squares the rows of a matrix, a task for each, and records a timeline. From the repository's root:
//
//   cargo build --release -p simpler-c
//   cc examples/c/host.c -Iinclude -Ltarget/release -lsimpler_c -Wl,-rpath,"$PWD/target/release" -o target/squares
//   target/squares examples/c/orchestration.c examples/c/square.c outputs/squares
#include <simpler/host.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 8, COLUMNS = 1024 };

static void check(simpler_result result) {
    if (result == SIMPLER_OK) return;
    fprintf(stderr, "error: %s\n", simpler_last_error());
    exit(1);
}

int main(int argc, char **argv) {
    if (argc < 4 || argc > 5) {
        fprintf(stderr, "usage: %s ORCHESTRATION KERNEL OUTPUT_FOLDER [PLATFORM]\n", argv[0]);
        return 2;
    }
    const simpler_worker_config device = {.size = sizeof device, .platform = argc == 5 ? argv[4] : "a2a3sim"};
    simpler_worker worker;
    check(simpler_worker_open(&device, &worker));

    const simpler_kernel_source kernel = {.id = 0, .kind = SIMPLER_KIND_AIV, .name = "square", .path = argv[2]};
    const simpler_sources sources = {
        .size = sizeof sources, .orchestration = argv[1], .function = "squares", .kernels = &kernel, .kernel_count = 1,
    };
    simpler_callable callable;
    check(simpler_callable_new(worker, &sources, &callable));

    // The input stays on the device, where any number of runs could use it. The span shows what that took.
    static float x[ROWS][COLUMNS], y[ROWS][COLUMNS];
    simpler_span span;
    simpler_buffer input;
    check(simpler_span_begin("squares", "upload", &span));
    for (int row = 0; row < ROWS; ++row) {
        for (int column = 0; column < COLUMNS; ++column) x[row][column] = (float)(column - row);
    }
    check(simpler_buffer_new(worker, SIMPLER_FLOAT32, 2, (uint32_t[]){ROWS, COLUMNS}, &input));
    check(simpler_buffer_write(input, 0, x, sizeof x));
    check(simpler_span_end(span));

    float offset = 0.5f;
    const simpler_arg args[] = {
        {.kind = SIMPLER_ARG_BUFFER, .buffer = input},
        {SIMPLER_ARG_OUTPUT, SIMPLER_FLOAT32, y, sizeof y, .rank = 2, .shape = {ROWS, COLUMNS}},
        {SIMPLER_ARG_SCALAR, SIMPLER_FLOAT32, &offset, .size = sizeof offset},
    };
    const simpler_call_config config = {
        .size = sizeof config, .output_prefix = argv[3], .enable_chip_swimlane = 4, .enable_dep_gen = 1,
    };
    simpler_outcome outcome = {.size = sizeof outcome};
    check(simpler_worker_run(worker, callable, args, 3, &config, &outcome));
    check(simpler_worker_close(worker));  // Its callable and its buffer go with it.

    int wrong = 0;
    for (int row = 0; row < ROWS; ++row) {
        for (int column = 0; column < COLUMNS; ++column) {
            wrong += y[row][column] != x[row][column] * x[row][column] + offset;
        }
    }
    printf("%llu tasks, %d of %d values wrong\n", (unsigned long long)outcome.tasks, wrong, ROWS * COLUMNS);
    return wrong != 0;
}
