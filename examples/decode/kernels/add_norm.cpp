// residual += update; out = gain * residual / sqrt(mean(residual^2) + epsilon)
#include <pto/pto-inst.hpp>

#include "tiles.h"

SIMPLER_KERNEL {
    const simpler::Tensor<float> residual(args[0]), update(args[1]);  // [width], [2, width]
    const simpler::Tensor<bfloat16_t> gain(args[2]), out(args[3]);    // [width], [2, width]
    const float epsilon = simpler::as_float(args[4]);
    const int width = residual.length(0);

    auto x = tile_at<Row<float>>(0, width);
    auto y = tile_at<Row<float>>(ROW_BYTES, width);
    auto scratch = tile_at<Row<float>>(2 * ROW_BYTES, width);
    auto narrow_gain = tile_at<Row<bfloat16_t>>(3 * ROW_BYTES, width);
    auto rms = tile_at<Single>(SPLIT + ROW_BYTES);
    auto rms_column = tile_at<SingleColumn>(SPLIT + ROW_BYTES);

    load(x, residual.first);
    load(y, update.at(0));
    load(scratch, update.at(1));
    load(narrow_gain, gain.first);
    order<PIPE_MTE2, PIPE_V>();
    TADD(y, y, scratch);
    pipe_barrier(PIPE_V);
    TADD(x, x, y);
    order<PIPE_V, PIPE_MTE3>();
    store(residual.first, x);

    pipe_barrier(PIPE_V);
    TMUL(y, x, x);
    pipe_barrier(PIPE_V);
    TROWSUM(rms, y, scratch);
    pipe_barrier(PIPE_V);
    TMULS(rms, rms, 1.0f / width);
    pipe_barrier(PIPE_V);
    TADDS(rms, rms, epsilon);
    pipe_barrier(PIPE_V);
    TSQRT(rms, rms);
    pipe_barrier(PIPE_V);
    TROWEXPANDDIV(y, x, rms_column);
    TCVT(scratch, narrow_gain, RoundMode::CAST_NONE);
    pipe_barrier(PIPE_V);
    TMUL(y, y, scratch);
    store_split(out, 0, y, scratch);
    pipe_barrier(PIPE_ALL);
}
