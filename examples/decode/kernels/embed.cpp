// Widens a token's row of the embedding to float.
#include <pto/pto-inst.hpp>

#include "tiles.h"

SIMPLER_KERNEL {
    const simpler::Tensor<bfloat16_t> embedding(args[0]);  // [width]
    const simpler::Tensor<float> out(args[1]);             // [width]
    const int width = out.length(0);
    auto narrow = tile_at<Row<bfloat16_t>>(0, width);
    auto wide = tile_at<Row<float>>(ROW_BYTES, width);

    load(narrow, embedding.first);
    order<PIPE_MTE2, PIPE_V>();
    TCVT(wide, narrow, RoundMode::CAST_NONE);
    order<PIPE_V, PIPE_MTE3>();
    store(out.first, wide);
    pipe_barrier(PIPE_ALL);
}
