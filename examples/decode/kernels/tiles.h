// What the kernels share. Include <pto/pto-inst.hpp> first.
//
// A core's pipes run side by side, so a kernel orders them itself: `order` between two pipes, and `pipe_barrier`
// between two instructions of one pipe if the second uses the first's tile.
#pragma once

#include <simpler/kernel.h>

using namespace pto;

// The longest row of a vector kernel. checkpoint.py holds models to it.
constexpr int MAX_WIDTH = 8192;
constexpr int ROW_BYTES = MAX_WIDTH * sizeof(float);

// A row in the unified buffer, whose length is given at run time. A kernel may use the buffer's first 184 KiB: PTO
// keeps the last 8 for itself.
template <typename T>
using Row = Tile<TileType::Vec, T, 1, MAX_WIDTH, BLayout::RowMajor, 1, DYNAMIC>;
// One float, as reductions and arithmetic take it, and as a broadcast does. No tile is under 32 bytes.
using Single = Tile<TileType::Vec, float, 1, 8, BLayout::RowMajor, 1, 1>;
using SingleColumn = Tile<TileType::Vec, float, 8, 1, BLayout::ColMajor, 1, 1>;

// A tile at byte `address` of its buffer. `lengths` are those that its type leaves open.
template <typename T, typename... Lengths>
SIMPLER_INLINE T tile_at(int address, Lengths... lengths) {
    T tile(lengths...);
    TASSIGN(tile, address);
    return tile;
}

// What is given to pipe TO from here on waits for all that pipe FROM has been given so far.
template <pipe_t FROM, pipe_t TO>
SIMPLER_INLINE void order(int event = 0) {
    set_flag(FROM, TO, static_cast<event_t>(event));
    wait_flag(FROM, TO, static_cast<event_t>(event));
}

template <typename T>
using GlobalRows = GlobalTensor<T, Shape<1, 1, 1, DYNAMIC, DYNAMIC>, pto::Stride<1, 1, 1, DYNAMIC, 1>>;

// The global memory for the valid part of `tile`. Its rows are `stride` apart, or else have no gaps between them.
template <typename T>
SIMPLER_INLINE GlobalRows<typename T::DType> rows_for(T &tile, __gm__ typename T::DType *first, unsigned stride) {
    return {first, {tile.GetValidRow(), tile.GetValidCol()}, {stride ? stride : tile.GetValidCol()}};
}

// On pipe MTE2.
template <typename T>
SIMPLER_INLINE void load(T &tile, __gm__ typename T::DType *from, unsigned stride = 0) {
    auto rows = rows_for(tile, from, stride);
    TLOAD(tile, rows);
}

// On pipe MTE3 of a vector core, or FIX of a matrix core.
template <typename T>
SIMPLER_INLINE void store(__gm__ typename T::DType *to, T &tile, unsigned stride = 0) {
    auto rows = rows_for(tile, to, stride);
    TSTORE(rows, tile);
}

// Where `store_split` keeps ROW_BYTES of its own.
constexpr int SPLIT = 4 * ROW_BYTES;

// Stores `x` for the cube, which takes only 16-bit floats at full speed: x rounded to bfloat16 in row 0 of `out`, and
// what the rounding lost in row 1. The cube multiplies 16 rows in the time of one, so the second is free. Whoever reads
// the product adds its two rows.
SIMPLER_INLINE void store_split(const simpler::Tensor<bfloat16_t> &out, int start, Row<float> &x, Row<float> &scratch) {
    auto high = tile_at<Row<bfloat16_t>>(SPLIT, x.GetValidCol());
    auto low = tile_at<Row<bfloat16_t>>(SPLIT + ROW_BYTES / 2, x.GetValidCol());
    pipe_barrier(PIPE_V);
    TCVT(high, x, RoundMode::CAST_RINT);
    pipe_barrier(PIPE_V);
    TCVT(scratch, high, RoundMode::CAST_NONE);
    pipe_barrier(PIPE_V);
    TSUB(scratch, x, scratch);
    pipe_barrier(PIPE_V);
    TCVT(low, scratch, RoundMode::CAST_RINT);
    order<PIPE_V, PIPE_MTE3>(1);  // The caller's flag 0 may still be set.
    store(out.at(0) + start, high);
    store(out.at(1) + start, low);
}
