// Submits kernel 0 for each row of the run's two tensors.
#include <simpler/orchestration.h>

SIMPLER_ORCHESTRATION(squares) {
    const simpler_tensor x = simpler_run_tensor(0), y = simpler_run_tensor(1);
    const uint32_t shape[] = {1, x.shape[1]};

    for (uint32_t row = 0; row < x.shape[0]; ++row) {
        const uint32_t offset[] = {row, 0};
        const simpler_tensor x_row = simpler_view(&x, shape, offset), y_row = simpler_view(&y, shape, offset);
        simpler_task task = simpler_aiv(0);
        simpler_input(&task, &x_row);
        simpler_output_existing(&task, &y_row);
        simpler_add_scalar(&task, simpler_run_scalar(0));
        simpler_submit(&task);
    }
}
