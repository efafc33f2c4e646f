#include <simpler/orchestration.h>

SIMPLER_ORCHESTRATION(aicpu_orchestration_entry) {
    const simpler_tensor memory = simpler_run_tensor(0), finished = simpler_run_tensor(1);
    simpler_task tasks[] = {simpler_aiv(0), simpler_aic(1)};
    for (int index = 0; index < 2; index++) {
        simpler_inout(&tasks[index], &memory);
        simpler_inout(&tasks[index], &finished);
        simpler_submit(&tasks[index]);
    }
}

SIMPLER_ORCHESTRATION(one_task) {
    const simpler_tensor values = simpler_run_tensor(0);
    simpler_task task = simpler_aiv(0);
    simpler_inout(&task, &values);
    simpler_submit(&task);
}

SIMPLER_ORCHESTRATION(planted) {
    const simpler_tensor x = simpler_run_tensor(0), y = simpler_run_tensor(1);
    simpler_task task = simpler_aiv(0);
    simpler_input(&task, &x);
    simpler_output_existing(&task, &y);
    simpler_add_scalar(&task, simpler_run_scalar(0));
    simpler_submit(&task);
}
