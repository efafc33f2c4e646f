#include <simpler/orchestration.h>

SIMPLER_ORCHESTRATION(one_task) {
    const simpler_tensor a = simpler_run_tensor(0), b = simpler_run_tensor(1), c = simpler_run_tensor(2);
    simpler_task task = simpler_aic(0);
    simpler_input(&task, &a);
    simpler_input(&task, &b);
    simpler_output_existing(&task, &c);
    simpler_add_scalar(&task, simpler_run_scalar(0));
    simpler_submit(&task);
}
