// out = up * gate / (1 + exp(-gate))
#include <pto/pto-inst.hpp>

#include "tiles.h"

SIMPLER_KERNEL {
    const simpler::Tensor<float> gate_up(args[0]);   // [2, 2 * width]
    const simpler::Tensor<bfloat16_t> out(args[1]);  // [2, width]
    const int width = out.length(1);

    auto gate = tile_at<Row<float>>(0, width), up = tile_at<Row<float>>(ROW_BYTES, width);
    auto a = tile_at<Row<float>>(2 * ROW_BYTES, width), b = tile_at<Row<float>>(3 * ROW_BYTES, width);

    load(gate, gate_up.at(0));
    load(a, gate_up.at(1));
    load(up, gate_up.at(0) + width);
    load(b, gate_up.at(1) + width);
    order<PIPE_MTE2, PIPE_V>();
    TADD(gate, gate, a);
    TADD(up, up, b);
    pipe_barrier(PIPE_V);
    TMULS(a, gate, -1.0f);
    TMUL(b, gate, up);
    pipe_barrier(PIPE_V);
    TEXP(a, a);
    pipe_barrier(PIPE_V);
    TADDS(a, a, 1.0f);
    pipe_barrier(PIPE_V);
    TDIV(b, b, a);
    store_split(out, 0, b, a);
    pipe_barrier(PIPE_ALL);
}
