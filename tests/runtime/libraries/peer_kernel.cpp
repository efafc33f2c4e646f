// Adds a scalar to a row, in the peer's API. A second scalar names a mistake to make.
#include <cassert>
#include <stdexcept>

#include "intrinsic.h"
#include "tensor.h"

static float *data(int64_t argument) {
    const auto *tensor = reinterpret_cast<ChipTensor *>(argument);
    return reinterpret_cast<float *>(tensor->buffer.addr) + tensor->start_offset;
}

extern "C" __aicore__ void kernel_entry(__gm__ int64_t *args) {
    const float *from = data(args[0]);
    float *to = data(args[1]);
    if (args[3] == 6) throw std::out_of_range("no such tile");
    if (args[3] == 7) throw 7;
    assert(args[3] != 8);
    const uint64_t count = reinterpret_cast<ChipTensor *>(args[0])->numel();
    for (uint64_t i = get_block_idx(args); i < count; i += get_block_num(args)) to[i] = from[i] + from_u64<float>(args[2]);
}
