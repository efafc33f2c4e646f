// Reports tile events as the hooks of the PTO library do. It doubles the run's 16 values.
#include <simpler/orchestration.h>
#include <simpler/tiles.h>

enum { SOUND, NEVER_SET, NEVER_SET_BEFORE_BARRIER, NO_SUCH_FLAG };

SIMPLER_ORCHESTRATION(doubled) {
    const simpler_tensor data = simpler_run_tensor(0);
    simpler_task task = simpler_aiv(0);
    simpler_inout(&task, &data);
    simpler_add_scalar(&task, simpler_run_scalar(0));
    simpler_submit(&task);
}

static bool is_done(const char *name, uint32_t count, const simpler_operand *operands) {
    return simpler_report_event(&(simpler_event){.name = name, .name_len = strlen(name), .operands = operands, .operand_count = count});
}

static void signal_pipe(uint8_t kind, uint32_t from, uint32_t to, uint32_t id) {
    simpler_report_event(&(simpler_event){.kind = kind, .from = from, .to = to, .id = id});
}

SIMPLER_KERNEL {
    const int64_t fault = simpler_scalar_arg(args, 1);
    const simpler_element single = {SIMPLER_FLOAT32, 4};
    float buffer[16];
    const simpler_operand tile = {
        .kind = SIMPLER_OPERAND_TILE,
        .tile = {(uintptr_t)buffer, 0, 0, sizeof buffer, 2, 8, 2, 8, 1, 1, single, SIMPLER_UB, true, true},
    };
    const simpler_operand global = {
        .kind = SIMPLER_OPERAND_GLOBAL,
        .global = {(uintptr_t)SIMPLER_DATA(float, simpler_tensor_arg(args, 0)), {1, 1, 1, 2, 8}, {1, 1, 1, 8, 1}, single, SIMPLER_LAYOUT_ND},
    };
    if (!is_done("TLOAD", 2, (simpler_operand[]){tile, global})) simpler_fail("no load");
    if (fault == SOUND) signal_pipe(SIMPLER_EVENT_SET_FLAG, SIMPLER_PIPE_MTE2, SIMPLER_PIPE_VECTOR, 3);
    signal_pipe(SIMPLER_EVENT_WAIT_FLAG, SIMPLER_PIPE_MTE2, SIMPLER_PIPE_VECTOR, fault == NO_SUCH_FLAG ? 8 : 3);
    if (!is_done("TADD", 3, (simpler_operand[]){tile, tile, tile})) simpler_fail("no sum");
    if (is_done("TUNHEARD_OF", 2, (simpler_operand[]){tile, tile})) simpler_fail("it knows too much");
    if (fault != NEVER_SET) signal_pipe(SIMPLER_EVENT_BARRIER, SIMPLER_ALL_PIPES, 0, 0);
    if (!is_done("TSTORE", 2, (simpler_operand[]){global, tile})) simpler_fail("no store");
}
