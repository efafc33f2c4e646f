// Scales each row of x to a sum of `total`. The runtime sees that `divide` reads what `sum` writes, and orders them.
#include <simpler/orchestration.h>

enum { SUM = 0, DIVIDE = 1 };

SIMPLER_ORCHESTRATION(normalise) {
    const simpler_tensor x = simpler_run_tensor(0), y = simpler_run_tensor(1);
    const uint32_t one[] = {1};

    for (uint32_t row = 0; row < x.shape[0]; ++row) {
        const simpler_tensor from = simpler_slice(&x, 0, row, row + 1, 1), to = simpler_slice(&y, 0, row, row + 1, 1);
        simpler_begin_scope();

        simpler_tensor row_sum;
        simpler_task first = simpler_aiv(SUM);
        simpler_input(&first, &from);
        simpler_output(&first, &row_sum, SIMPLER_FLOAT32, 1, one);
        simpler_submit(&first);

        simpler_task second = simpler_aiv(DIVIDE);
        simpler_input(&second, &from);
        simpler_input(&second, &row_sum);
        simpler_inout(&second, &to);
        simpler_add_scalar(&second, simpler_run_scalar(0));
        simpler_submit(&second);

        simpler_end_scope();
    }
}
