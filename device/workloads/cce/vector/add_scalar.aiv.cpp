#include <simpler/kernel.h>

SIMPLER_KERNEL {
    const simpler::Tensor<float> a(args[0]), out(args[1]);
    const float addend = simpler::as_float(args[2]);
    for (uint64_t i = 0; i < out.length(0); ++i) *out.at(i) = *a.at(i) + addend;
    simpler::write_back(args);
}
