// One task that reads the run's two tensors.
#include <simpler/orchestration.h>

SIMPLER_ORCHESTRATION(one_task) {
    const simpler_tensor first = simpler_run_tensor(0), second = simpler_run_tensor(1);
    simpler_task task = simpler_aiv(0);
    simpler_input(&task, &first);
    simpler_input(&task, &second);
    simpler_submit(&task);
}
