// Submits what its last tensor says, which script.rs writes.
#include <simpler/orchestration.h>

enum { END, TASK, READ, WRITE, BEGIN_SCOPE, BEGIN_MANUAL_SCOPE, END_SCOPE };
enum { FILLED = 8, BYTES };
enum { WITH_MATRIX_CORE = 3 };

static int64_t next(uint32_t *at) {
    const simpler_tensor words = simpler_run_tensor(simpler_run_tensor_count() - 1);
    const int64_t word = simpler_read(&words, at);
    ++*at;
    return word;
}

SIMPLER_ORCHESTRATION(script) {
    simpler_tensor buffers[64], views[8];
    uint64_t ids[64], after[64];
    uint32_t at = 0, known = 0, tasks = 0;
    for (; known + 1 < simpler_run_tensor_count(); ++known) buffers[known] = simpler_run_tensor(known);
    for (int64_t action; (action = next(&at)) != END;) {
        const uint32_t origin[] = {0, 0};
        if (action == READ) simpler_read(&buffers[next(&at)], origin);
        if (action == WRITE) simpler_write(&buffers[next(&at)], origin, 7);
        if (action == BEGIN_SCOPE) simpler_begin_scope();
        if (action == BEGIN_MANUAL_SCOPE) simpler_begin_manual_scope();
        if (action == END_SCOPE) simpler_end_scope();
        if (action != TASK) continue;

        const int64_t lanes = next(&at);
        simpler_task task = simpler_mix(lanes == WITH_MATRIX_CORE ? 1 : -1, 0, lanes == 2 ? 0 : -1);
        simpler_blocks(&task, next(&at));
        if (next(&at)) simpler_sync_start(&task);
        const int64_t producers = next(&at);
        for (int64_t i = 0; i < producers; ++i) after[i] = ids[next(&at)];
        simpler_after(&task, after, producers);
        for (int64_t i = 0, count = next(&at); i < count; ++i) {
            const int64_t access = next(&at), buffer = next(&at);
            uint32_t box[4];
            for (int j = 0; j < 4; ++j) box[j] = next(&at);
            if (access == SIMPLER_ACCESS_OUTPUT || access == BYTES) {
                simpler_output(&task, &buffers[known++], access == BYTES ? SIMPLER_UINT8 : SIMPLER_UINT32, 2, box + 2);
            } else if (access == FILLED) {
                const simpler_scalar value = {0x7FFA7FFA, SIMPLER_UINT32};
                simpler_output_filled(&task, &buffers[known++], value, 2, box + 2);
            } else {
                views[i] = box[2] ? simpler_view(&buffers[buffer], box + 2, box) : buffers[buffer];
                simpler_add(&task, (simpler_access)access, &views[i]);
            }
        }
        for (int64_t count = next(&at); count > 0; --count) simpler_add_scalar(&task, simpler_int(next(&at)));
        ids[tasks++] = simpler_submit(&task);
    }
}
