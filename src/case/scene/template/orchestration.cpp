// Submits two tasks for each row. The runtime sees that `add` reads what `scale` writes, and orders them.
#include <simpler/orchestration.h>

enum { SCALE = 0, ADD = 1 };  // The ids in scene.toml.

SIMPLER_ORCHESTRATION(saxpy) {
    const simpler_tensor x = simpler_run_tensor(0), y = simpler_run_tensor(1);
    const uint32_t shape[] = {1, x.shape[1]};

    for (uint32_t row = 0; row < x.shape[0]; ++row) {
        const uint32_t offset[] = {row, 0};
        const simpler_tensor x_row = simpler_view(&x, shape, offset), y_row = simpler_view(&y, shape, offset);
        simpler_tensor scaled;  // The runtime allocates it, and frees it once the scope's tasks are done.
        simpler_begin_scope();

        simpler_task scale = simpler_aiv(SCALE);
        simpler_input(&scale, &x_row);
        simpler_output(&scale, &scaled, SIMPLER_FLOAT32, 2, shape);
        simpler_add_scalar(&scale, simpler_run_scalar(0));
        simpler_submit(&scale);

        simpler_task add = simpler_aiv(ADD);
        simpler_input(&add, &scaled);
        simpler_inout(&add, &y_row);
        simpler_submit(&add);

        simpler_end_scope();
    }
}
