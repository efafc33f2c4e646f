#include <simpler/kernel.h>

SIMPLER_KERNEL {
    const simpler::Tensor<float> a(args[0]), b(args[1]), c(args[2]);
    const uint64_t rows = c.length(0), inner = a.length(1), columns = c.length(1);
    for (uint64_t row = 0; row < rows; ++row) {
        __gm__ float *sums = c.at(row);
        for (uint64_t column = 0; column < columns; ++column) sums[column] = 0;
        for (uint64_t k = 0; k < inner; ++k) {
            const float factor = a.at(row)[k];
            __gm__ float *terms = b.at(k);
            for (uint64_t column = 0; column < columns; ++column) sums[column] += factor * terms[column];
        }
    }
    simpler::write_back(args);
}
