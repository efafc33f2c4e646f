// Plain loops over square matrices A, B and C, in the manner that its scalar picks.
#include <simpler/kernel.h>

SIMPLER_KERNEL {
    const float *a = SIMPLER_DATA(float, simpler_tensor_arg(args, 0)), *b = SIMPLER_DATA(float, simpler_tensor_arg(args, 1));
    float *c = SIMPLER_DATA(float, simpler_tensor_arg(args, 2));
    const int n = simpler_tensor_arg(args, 0)->shape[0];
    switch (simpler_scalar_arg(args, 3)) {
    case 0:
        for (int i = 0; i < n * n; ++i) c[i] = 2 * a[i] + b[i];
        break;
    case 1:
        for (int row = 0; row < 8; ++row) {
            for (int col = 0; col < n; ++col) {
                float sum = 0;
                for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + col];
                c[row * n + col] = sum;
            }
        }
        break;
    case 2:
        for (int i = 0; i < n * n; i += 2) {
            c[i] = a[i] * b[i] - a[i + 1] * b[i + 1];
            c[i + 1] = a[i] * b[i + 1] + a[i + 1] * b[i];
        }
        break;
    default:
        for (uint32_t i = 0, state = 1; i < (uint32_t)(n * n); ++i) {
            state = state * 1664525 + 1013904223;
            c[i] = a[(uint64_t)state * n * n >> 32];
        }
    }
    simpler_write_back(args);
}
