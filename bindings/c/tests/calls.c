// Uses each call of host.h well and badly. It runs in an empty folder, given that of the C example.
#include <math.h>
#include <pthread.h>
#include <simpler/host.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(fact) check(fact, #fact, __LINE__)
#define OK(call) CHECK((call) == SIMPLER_OK)
#define FAILS(call, code, words) CHECK((call) == SIMPLER_E_##code && strstr(simpler_last_error(), words))
#define IS_NULL(call, what) CHECK((call) == SIMPLER_E_INVALID && simpler_last_status() == 5 && strstr(simpler_last_error(), what " is NULL"))

static void check(int holds, const char *fact, int line) {
    if (holds) return;
    printf("calls.c:%d: not true: %s\nthe last error: %s\n", line, fact, simpler_last_error());
    exit(1);
}

static char orchestration[4096], square[4096];
static const uint32_t shape[] = {2, 16};
static const simpler_kernel_source kernel = {0, SIMPLER_KIND_AIV, "square", square};
static const simpler_sources example = {sizeof example, orchestration, "squares", &kernel, .kernel_count = 1};

typedef struct {
    simpler_worker worker;
    simpler_callable callable;
} rig;

static rig open_rig(simpler_worker_config config) {
    rig it;
    config.size = sizeof config, config.platform = config.platform ? config.platform : "a2a3sim";
    OK(simpler_worker_open(&config, &it.worker));
    OK(simpler_callable_new(it.worker, &example, &it.callable));
    return it;
}

static simpler_arg tensor(uint32_t kind, float *data) {
    return (simpler_arg){kind, SIMPLER_FLOAT32, data, 32 * sizeof *data, 2, {2, 16}, {0}};
}

static simpler_arg on_device(simpler_buffer buffer) {
    return (simpler_arg){.kind = SIMPLER_ARG_BUFFER, .buffer = buffer};
}

// y = x * x + 1.
static simpler_result run(rig it, simpler_arg x, simpler_arg y, simpler_call_config *config, simpler_outcome *outcome) {
    float one = 1;
    const simpler_arg args[] = {x, {SIMPLER_ARG_SCALAR, SIMPLER_FLOAT32, &one, .size = sizeof one}, y};
    return simpler_worker_run(it.worker, it.callable, args, 3, config, outcome);
}

// Squares an array that is both the input and the output.
static simpler_result run_in_place(rig it, simpler_call_config *config, simpler_outcome *outcome) {
    float x[32] = {[31] = 3};
    const simpler_result result = run(it, tensor(SIMPLER_ARG_INPUT, x), tensor(SIMPLER_ARG_OUTPUT, x), config, outcome);
    CHECK(result == SIMPLER_OK ? x[0] == 1 && x[31] == 10 : x[0] == 0 && x[31] == 3);
    return result;
}

static void settings_take_effect(void) {
    const rig it = open_rig((simpler_worker_config){.platform = "a5sim", .runtime = "host_build_graph", .sim_clock = "virtual"});
    simpler_outcome outcome = {.size = sizeof outcome};
    simpler_call_config config = {sizeof config, "all $(on)", 0, 4, 1, 2, 2, 0, .ring_heap = {0}};
    OK(run_in_place(it, &config, &outcome));
    CHECK(outcome.tasks == 2 && outcome.run_ns > 0 && outcome.virtual_ns > 0);
    CHECK(!access("all $(on)/chip_swimlane_records.json", F_OK) && !access("all $(on)/host_phase_records.jsonl", F_OK));
    CHECK(!access("all $(on)/deps.json", F_OK) && !access("all $(on)/args_dump", F_OK) && !access("all $(on)/pmu.csv", F_OK));
    OK(simpler_worker_close(it.worker));

    const rig plain = open_rig((simpler_worker_config){0});
    config = (simpler_call_config){sizeof config, "scopes", .enable_scope_stats = 1};
    OK(run_in_place(plain, &config, &outcome));
    CHECK(outcome.virtual_ns == 0 && !access("scopes/scope_stats", F_OK) && access("scopes/deps.json", F_OK));
    config.output_prefix = "scopes/capture.json/below";
    FAILS(run_in_place(plain, &config, NULL), WRITE, "scopes/capture.json");
    config.output_prefix = NULL;
    FAILS(run_in_place(plain, &config, NULL), INVALID, "needs a folder");
    FAILS(run_in_place(plain, &(simpler_call_config){sizeof config, .aicpu_thread_num = 1}, NULL), INVALID, "aicpu_thread_num");
    FAILS(run_in_place(plain, &(simpler_call_config){sizeof config, .ring_task_window[1] = 5}, NULL), INVALID, "window) is 5 for ring 1");
    FAILS(run_in_place(plain, &(simpler_call_config){sizeof config, .ring_heap[2] = 5}, NULL), INVALID, "heap) is 5 for ring 2");
    FAILS(run_in_place(plain, &(simpler_call_config){sizeof config, .ring_dep_pool[3] = 1}, NULL), INVALID, "pool) is 1 for ring 3");
    FAILS(run_in_place(plain, &(simpler_call_config){0}, NULL), INVALID, "config.size is 0");
    FAILS(run_in_place(plain, NULL, &(simpler_outcome){.size = 8}), INVALID, "outcome.size is 8");
    OK(simpler_worker_close(plain.worker));
}

static void a_timing_only_run_gives_a_time_and_poison(void) {
    const rig it = open_rig((simpler_worker_config){.timing_only = 1});
    simpler_outcome outcome = {.size = sizeof outcome};
    float x[32] = {0}, y[32] = {0};
    OK(run(it, tensor(SIMPLER_ARG_INPUT, x), tensor(SIMPLER_ARG_OUTPUT, y), NULL, &outcome));
    CHECK(outcome.virtual_ns > 0 && y[0] != y[0] && y[31] != y[31]);
    OK(simpler_worker_close(it.worker));

    simpler_worker worker;
    simpler_worker_config config = {sizeof config, "a2a3sim", .sim_clock = "wall", .timing_only = 1};
    FAILS(simpler_worker_open(&config, &worker), INVALID, "needs the virtual clock");
    // A program that was built before that field existed.
    config.size = offsetof(simpler_worker_config, timing_only);
    OK(simpler_worker_open(&config, &worker));
    OK(simpler_worker_close(worker));
}

static void findings_are_given_and_can_be_waived(void) {
    FILE *file = fopen("counts.c", "w");
    CHECK(file && fputs("int calls;\nSIMPLER_KERNEL { ++calls; }\n", file) >= 0 && !fclose(file));
    rig it = open_rig((simpler_worker_config){.sanitize = 1});
    float x[32] = {0}, y[32] = {0};
    OK(run(it, tensor(SIMPLER_ARG_INPUT, x), tensor(SIMPLER_ARG_OUTPUT, y), NULL, NULL));
    CHECK(!strcmp(simpler_last_findings(), "[]"));

    simpler_waiver waiver = {0, "static-data"};
    simpler_sources sources = example;
    sources.kernels = &(simpler_kernel_source){0, SIMPLER_KIND_AIV, "counts", "counts.c"};
    sources.waivers = &waiver, sources.waiver_count = 1;
    OK(simpler_callable_new(it.worker, &sources, &it.callable));
    OK(run(it, tensor(SIMPLER_ARG_INPUT, x), tensor(SIMPLER_ARG_OUTPUT, y), NULL, NULL));
    CHECK(strstr(simpler_last_findings(), "\"waived\":true") != NULL);
    waiver.kind = "static";
    FAILS(simpler_callable_new(it.worker, &sources, &it.callable), INVALID, "is no kind of finding");
    waiver.id = 1;
    FAILS(simpler_callable_new(it.worker, &sources, &it.callable), INVALID, "which no kernel has");
    // A program that was built before waivers existed.
    sources.size = offsetof(simpler_sources, waivers);
    OK(simpler_callable_new(it.worker, &sources, &it.callable));
    FAILS(run(it, tensor(SIMPLER_ARG_INPUT, x), tensor(SIMPLER_ARG_OUTPUT, y), NULL, NULL), RUN, "counts.c:2");
    CHECK(strstr(simpler_last_findings(), "\"kind\":\"static-data\"") != NULL);
    OK(simpler_worker_close(it.worker));
}

static void a_bad_worker_is_refused(void) {
    simpler_worker worker = {77};
    simpler_worker_config config = {.size = sizeof config};
    FAILS(simpler_worker_open(NULL, &worker), INVALID, "config is NULL");
    CHECK(worker.id == 0);
    FAILS(simpler_worker_open(&config, NULL), INVALID, "worker is NULL");
    FAILS(simpler_worker_open(&config, &worker), INVALID, "config.platform is NULL");
    config.platform = "a3";
    FAILS(simpler_worker_open(&config, &worker), INVALID, "\"a3\", but must be one of a2a3sim, a5sim");
    config.platform = "\xff";
    FAILS(simpler_worker_open(&config, &worker), INVALID, "not UTF-8");
    config.platform = "a2a3sim", config.clusters = 99;
    FAILS(simpler_worker_open(&config, &worker), INVALID, "is 99");
    FAILS(simpler_set_log_level("loud"), INVALID, "\"loud\"");
}

static void buffers_keep_their_contents(rig it) {
    simpler_buffer x, y;
    float value = 2;
    OK(simpler_buffer_new(it.worker, SIMPLER_FLOAT32, 2, shape, &x));
    OK(simpler_buffer_new(it.worker, SIMPLER_FLOAT32, 2, shape, &y));
    OK(simpler_buffer_write(x, 124, &value, sizeof value));
    OK(run(it, on_device(x), on_device(y), NULL, NULL));
    OK(run(it, on_device(y), on_device(x), NULL, NULL));
    float last[2];
    OK(simpler_buffer_read(x, 120, last, sizeof last));
    CHECK(last[0] == 2 && last[1] == 26);
    OK(simpler_buffer_read(x, 0, NULL, 0));
    FAILS(simpler_buffer_read(x, 125, &value, sizeof value), INVALID, "4 bytes at 125");
    FAILS(simpler_buffer_write(x, SIZE_MAX, &value, sizeof value), INVALID, "of 128 bytes");
    FAILS(simpler_buffer_write(x, 0, &value, SIZE_MAX), INVALID, "data cannot have");
    IS_NULL(simpler_buffer_write(x, 0, NULL, 4), "data");
    IS_NULL(simpler_buffer_read(x, 0, NULL, SIZE_MAX), "data");
    FAILS(simpler_buffer_new(it.worker, 256, 2, shape, &x), INVALID, "256, which is no data type");
    FAILS(simpler_buffer_new(it.worker, SIMPLER_FLOAT32, 6, shape, &x), INVALID, "rank 6");
    IS_NULL(simpler_buffer_new(it.worker, SIMPLER_FLOAT32, 2, NULL, &x), "shape");
}

static void bad_arguments_are_refused(rig it) {
    float data[32] = {0};
    const simpler_arg good = tensor(SIMPLER_ARG_INOUT, data);
    simpler_arg bad = good;
    FAILS(run(it, good, tensor(0, data), NULL, NULL), INVALID, "args[2].kind is 0");
    for (uint32_t kind = SIMPLER_ARG_INPUT; kind <= SIMPLER_ARG_SCALAR; ++kind)
        if (kind != SIMPLER_ARG_BUFFER) IS_NULL(run(it, tensor(kind, NULL), good, NULL, NULL), "args[0].data");
    FAILS(run(it, tensor(SIMPLER_ARG_SCALAR, data), good, NULL, NULL), INVALID, "args[0].size is 128");
    bad.shape[0] = 3;
    FAILS(run(it, good, bad, NULL, NULL), INVALID, "48 elements, but its data has 32");
    bad.rank = 9;
    FAILS(run(it, good, bad, NULL, NULL), INVALID, "args[2] has rank 9");
    CHECK(simpler_last_status() == 0);
    IS_NULL(simpler_worker_run(it.worker, it.callable, NULL, 1, NULL, NULL), "args");
    FAILS(simpler_worker_run(it.worker, it.callable, &good, 1, NULL, NULL), RUN, "orchestration.c:5");
    CHECK(simpler_last_status() == 5);
    OK(run(it, good, good, NULL, NULL));
}

static void null_lists_are_refused(rig it) {
    simpler_sources sources = example;
    sources.flag_count = 1;
    IS_NULL(simpler_callable_new(it.worker, &sources, &it.callable), "sources.flags");
    sources.flags = (const char *[]){NULL};
    IS_NULL(simpler_callable_new(it.worker, &sources, &it.callable), "one of sources.flags");
    sources.include_dir_count = 1;
    IS_NULL(simpler_callable_new(it.worker, &sources, &it.callable), "sources.include_dirs");
    sources.kernels = NULL;
    IS_NULL(simpler_callable_new(it.worker, &sources, &it.callable), "sources.kernels");
}

static void host_tensors_keep_apart(rig it) {
    float x[64] = {[0] = 2}, y[32] = {0};
    FAILS(run(it, tensor(SIMPLER_ARG_INPUT, x), tensor(SIMPLER_ARG_OUTPUT, x + 31), NULL, NULL), INVALID, "arguments 0 and 1 overlap");
    OK(run(it, tensor(SIMPLER_ARG_INPUT, x), tensor(SIMPLER_ARG_OUTPUT, x + 32), NULL, NULL));
    CHECK(x[32] == 5);
    // The first is only read, and must not undo what is written through the second.
    OK(run(it, tensor(SIMPLER_ARG_INOUT, x), tensor(SIMPLER_ARG_INOUT, x), NULL, NULL));
    CHECK(x[0] == 5);
    simpler_arg one_row = tensor(SIMPLER_ARG_INPUT, x);
    one_row.shape[0] = 1, one_row.size /= 2;
    OK(run(it, one_row, tensor(SIMPLER_ARG_OUTPUT, y), NULL, NULL));
    CHECK(y[0] == 26 && isnan(y[16]));
}

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void bad_code_is_named(void) {
    rig it = open_rig((simpler_worker_config){.scheduler_timeout_ms = 300});
    simpler_kernel_source other = {0, SIMPLER_KIND_AIV, "other", "other; \xff.c"};
    simpler_sources sources = example;
    sources.kernels = &other;
    FAILS(simpler_callable_new(it.worker, &sources, &it.callable), COMPILE, "cannot read other;");
    write_file(other.path, "#include <square.c>\n__attribute__((unused)) static int number = NUMBER;\n");
    char folder[4096];
    *strrchr(strcpy(folder, square), '/') = 0;
    sources.include_dirs = (const char *[]){folder}, sources.include_dir_count = 1;
    FAILS(simpler_callable_new(it.worker, &sources, &it.callable), COMPILE, "NUMBER");
    sources.flags = (const char *[]){"-DNUMBER=1 + 2"}, sources.flag_count = 1;
    OK(simpler_callable_new(it.worker, &sources, &it.callable));
    OK(run_in_place(it, NULL, NULL));

    simpler_buffer kept;
    OK(simpler_buffer_new(it.worker, SIMPLER_FLOAT32, 2, shape, &kept));
    write_file(other.path, "#include <unistd.h>\nSIMPLER_KERNEL { for (;;) pause(); }\n");
    OK(simpler_callable_new(it.worker, &sources, &it.callable));
    FAILS(run_in_place(it, NULL, NULL), RUN, "nothing moved for 300ms");
    CHECK(simpler_last_status() == 100);
    write_file(other.path, "SIMPLER_KERNEL {\n*(volatile int *)0xdead00000 = 1; }\n");
    OK(simpler_callable_new(it.worker, &sources, &it.callable));
    FAILS(run_in_place(it, NULL, NULL), RUN, "it crashed with SIGSEGV at address 0xdead00000");
    OK(simpler_buffer_read(kept, 0, folder, 1));

    other.id = 65536;
    FAILS(simpler_callable_new(it.worker, &sources, &it.callable), INVALID, "kernels[0].id is 65536");
    other.id = 0, other.kind = 2;
    FAILS(simpler_callable_new(it.worker, &sources, &it.callable), INVALID, "kernels[0].kind is 2");
    sources = example, sources.function = "absent";
    FAILS(simpler_callable_new(it.worker, &sources, &it.callable), INVALID, "does not export \"absent\"");
    OK(simpler_worker_close(it.worker));
}

static void null_and_stale_handles_are_refused(rig other) {
    const rig it = open_rig((simpler_worker_config){0});
    simpler_buffer freed, kept;
    simpler_callable callable;
    OK(simpler_buffer_new(it.worker, SIMPLER_FLOAT32, 2, shape, &freed));
    OK(simpler_buffer_free(freed));
    OK(simpler_buffer_new(it.worker, SIMPLER_FLOAT32, 2, shape, &kept));
    FAILS(simpler_buffer_free(freed), HANDLE, "is no buffer");
    FAILS(run(it, on_device(kept), on_device(freed), NULL, NULL), HANDLE, "is no buffer");
    FAILS(run(other, on_device(kept), on_device(kept), NULL, NULL), HANDLE, "of another worker");
    FAILS(run_in_place((rig){other.worker, it.callable}, NULL, NULL), HANDLE, "of another worker");
    FAILS(run_in_place((rig){{0}, it.callable}, NULL, NULL), HANDLE, "the worker handle is zero");
    FAILS(run_in_place((rig){it.worker, {0}}, NULL, NULL), HANDLE, "the callable handle is zero");
    FAILS(simpler_worker_close((simpler_worker){kept.id}), HANDLE, "is no worker");
    OK(simpler_callable_new(it.worker, &example, &callable));
    OK(simpler_callable_free(callable));
    FAILS(run_in_place((rig){it.worker, callable}, NULL, NULL), HANDLE, "is no callable");
    OK(simpler_worker_close(it.worker));
    FAILS(simpler_worker_close(it.worker), HANDLE, "is no worker");
    FAILS(simpler_callable_free(it.callable), HANDLE, "is no callable");
    FAILS(simpler_buffer_write(kept, 0, "", 1), HANDLE, "is no buffer");
    OK(run_in_place(other, NULL, NULL));

    simpler_span span;
    FAILS(simpler_span_begin(NULL, "x", &span), INVALID, "producer is NULL");
    OK(simpler_set_log_level("timing"));
    OK(simpler_span_begin("calls", "kept", &span));
    OK(simpler_span_set(span, "key", "two words"));
    OK(simpler_span_set(span, "path", "data\xff"));
    OK(simpler_span_end(span));
    OK(simpler_set_log_level("warn"));
    FAILS(simpler_span_set(span, "key", "value"), HANDLE, "is no span");
    FAILS(simpler_span_end(span), HANDLE, "is no span");
}

static void a_session_records_steps(void) {
    const rig it = open_rig((simpler_worker_config){0});
    const simpler_session_config config = {sizeof config, "steps", .first_step = 5};
    simpler_session session, second;
    const char *report;
    IS_NULL(simpler_session_start(it.worker, NULL, &session), "config");
    OK(simpler_session_start(it.worker, &config, &session));
    const simpler_session_config elsewhere = {sizeof config, "elsewhere", .first_step = 0};
    FAILS(simpler_session_start(it.worker, &elsewhere, &second), INVALID, "already");
    FAILS(simpler_session_start(it.worker, &config, &second), WRITE, "being recorded into it already");
    for (int step = 5; step <= 6; ++step) OK(run_in_place(it, NULL, NULL));
    OK(simpler_session_finish(session, &report));
    CHECK(strstr(report, "steps/report.html") && !access("steps/report.html", F_OK) && !access("steps/run.log", F_OK));
    CHECK(!access("steps/step5/deps.json", F_OK) && !access("steps/step6/deps.json", F_OK) && access("steps/step7", F_OK));
    FAILS(simpler_session_finish(session, &report), HANDLE, "is no session");
    CHECK(!*report);

    // Closing the worker completes the log, and frees the session.
    OK(simpler_session_start(it.worker, &(simpler_session_config){sizeof config, "one", .is_single = 1}, &session));
    OK(run_in_place(it, NULL, NULL));
    OK(simpler_worker_close(it.worker));
    CHECK(!access("one/deps.json", F_OK) && !access("one/run.log", F_OK) && access("one/report.html", F_OK));
    FAILS(simpler_session_finish(session, NULL), HANDLE, "is no session");
}

static pthread_barrier_t all_have_run;

static void *run_until_closed(void *shared) {
    const rig it = *(rig *)shared;
    CHECK(!*simpler_last_error());
    OK(run_in_place(it, NULL, NULL));
    pthread_barrier_wait(&all_have_run);
    simpler_result result;
    while ((result = run_in_place(it, NULL, NULL)) == SIMPLER_OK) continue;
    FAILS(result, HANDLE, "no longer");
    return NULL;
}

static void a_worker_may_be_closed_under_other_threads(rig it) {
    pthread_t threads[3];
    pthread_barrier_init(&all_have_run, NULL, 4);
    for (int i = 0; i < 3; ++i) CHECK(pthread_create(&threads[i], NULL, run_until_closed, &it) == 0);
    pthread_barrier_wait(&all_have_run);
    OK(simpler_worker_close(it.worker));
    for (int i = 0; i < 3; ++i) pthread_join(threads[i], NULL);
}

// By now the thread's own storage has gone, and with it the place for an error's text.
static void fail_at_exit(void) {
    if (simpler_worker_close((simpler_worker){0}) != SIMPLER_E_HANDLE || !simpler_last_error()) _exit(1);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    snprintf(orchestration, sizeof orchestration, "%s/orchestration.c", argv[1]);
    snprintf(square, sizeof square, "%s/square.c", argv[1]);
    atexit(fail_at_exit);
    OK(simpler_set_log_level("warn"));
    settings_take_effect();
    a_session_records_steps();
    a_timing_only_run_gives_a_time_and_poison();
    findings_are_given_and_can_be_waived();
    a_bad_worker_is_refused();
    bad_code_is_named();
    const rig it = open_rig((simpler_worker_config){0});
    buffers_keep_their_contents(it);
    bad_arguments_are_refused(it);
    null_lists_are_refused(it);
    host_tensors_keep_apart(it);
    null_and_stale_handles_are_refused(it);
    a_worker_may_be_closed_under_other_threads(it);
    puts("the calls behave");
}
