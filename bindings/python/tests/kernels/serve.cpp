// One step of a model: four of `attend` in a chain, and then `head`. The scalars are the nanoseconds of each kernel.
#include <simpler/orchestration.h>

enum { ATTEND = 0, HEAD = 1 };

static void submit(uint16_t kernel, const simpler_tensor *weights, const simpler_tensor *state, simpler_scalar nanos) {
    simpler_task task = simpler_aiv(kernel);
    simpler_input(&task, weights);
    simpler_inout(&task, state);
    simpler_add_scalar(&task, nanos);
    simpler_submit(&task);
}

SIMPLER_ORCHESTRATION(serve) {
    const simpler_tensor weights = simpler_run_tensor(0), state = simpler_run_tensor(1);
    for (int layer = 0; layer < 4; ++layer) submit(ATTEND, &weights, &state, simpler_run_scalar(0));
    submit(HEAD, &weights, &state, simpler_run_scalar(1));
}
