#include <simpler/kernel.h>

#include <cstddef>

#ifdef SIMPLER_A5
constexpr uint64_t NANOS_PER_CYCLE = 1000000000 / SIMPLER_A5_COUNTER_HZ;
#else
constexpr uint64_t NANOS_PER_CYCLE = 1000000000 / SIMPLER_A2A3_COUNTER_HZ;
#endif
constexpr uint64_t CELL = 8;

SIMPLER_KERNEL {
    // A task has one tensor or two, and only the payload around `args` says which.
    const uint64_t payload = reinterpret_cast<uint64_t>(args) - offsetof(simpler_payload, args);
    const uint16_t tensors = reinterpret_cast<__gm__ simpler_payload *>(payload)->tensors;
    const uint64_t index = args[tensors], nanos = args[tensors + 1];
    const simpler::Tensor<uint64_t> cell(args[0]);
    uint64_t value = *cell.first;
    if (tensors > 1) {
        const simpler::Tensor<uint64_t> others(args[1]);
        for (uint64_t i = 0; i < others.length(0); i += CELL) value += *others.at(i);
    }
    if (nanos != 0) {
        for (const uint64_t start = get_sys_cnt(); (get_sys_cnt() - start) * NANOS_PER_CYCLE < nanos;) {}
    }
    *cell.first = (value ^ value >> 29) * 0x9E3779B97F4A7C15 + index + 1;
    simpler::write_back(args);
}
