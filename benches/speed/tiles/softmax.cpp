// C = the softmax of each row of A, where a row has 128 values, on one vector core. Its tiles have 16 rows, as in attention.
#include <pto/pto-inst.hpp>

#include "shared.h"

using namespace pto;

constexpr int ROWS = 16, COLS = 128, BYTES = ROWS * COLS * sizeof(float);

SIMPLER_KERNEL {
    const Unchecked unchecked(args);
    const simpler::Tensor<float> a(args[0]), c(args[2]);
    Tile<TileType::Vec, float, ROWS, COLS> values, scratch;
    Tile<TileType::Vec, float, ROWS, 1, BLayout::ColMajor> reduced;
    TASSIGN(values, 0), TASSIGN(scratch, BYTES), TASSIGN(reduced, 2 * BYTES);
    for (uint64_t at = 0; at < a.length(0) * a.length(1); at += ROWS * COLS) {
        GlobalTensor<float, Shape<1, 1, 1, ROWS, COLS>, Stride<1, 1, 1, COLS, 1>> from(a.first + at), to(c.first + at);
        TLOAD(values, from);
        hand_over(PIPE_MTE2, PIPE_V);
        TROWMAX(reduced, values, scratch), pipe_barrier(PIPE_V);
        TROWEXPANDSUB(values, values, reduced), pipe_barrier(PIPE_V);
        TEXP(values, values), pipe_barrier(PIPE_V);
        TROWSUM(reduced, values, scratch), pipe_barrier(PIPE_V);
        TROWEXPANDDIV(values, values, reduced);
        hand_over(PIPE_V, PIPE_MTE3);
        TSTORE(to, values);
        hand_over(PIPE_MTE3, PIPE_MTE2);
    }
    pipe_barrier(PIPE_ALL);
}
