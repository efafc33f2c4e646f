// One task on the run's two tensors, with all of its scalars.
#include <simpler/orchestration.h>

SIMPLER_ORCHESTRATION(probe) {
    const simpler_tensor from = simpler_run_tensor(0), to = simpler_run_tensor(1);
    simpler_task task = simpler_aiv((uint16_t)simpler_run_scalar(0).bits);
    simpler_input(&task, &from);
    simpler_inout(&task, &to);
    for (size_t i = 1; i < simpler_run_scalar_count(); ++i) simpler_add_scalar(&task, simpler_run_scalar(i));
    simpler_submit(&task);
}
