#include <simpler/kernel.h>

SIMPLER_KERNEL {
    const simpler::Tensor<float> a(args[0]), b(args[1]), out(args[2]);
    for (uint64_t i = 0; i < out.length(0); ++i) *out.at(i) = *a.at(i) * *b.at(i);
    simpler::write_back(args);
}
