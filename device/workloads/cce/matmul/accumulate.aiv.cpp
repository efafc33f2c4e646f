#include <simpler/kernel.h>

SIMPLER_KERNEL {
    const simpler::Tensor<float> part(args[0]), sum(args[1]);
    for (uint64_t row = 0; row < sum.length(0); ++row) {
        for (uint64_t column = 0; column < sum.length(1); ++column) sum.at(row)[column] += part.at(row)[column];
    }
    simpler::write_back(args);
}
