// y = weights x, for both rows of a split x, on a matrix core. The task's blocks share out the rows.
//
// A tile of weights goes from global memory to L1 (pipe MTE2), to L0B (MTE1), and through the cube (M). The sums leave
// L0C on pipe FIX. With two buffers in L1 and L0, the pipes work on successive tiles at once.
#include <pto/pto-inst.hpp>

#include "tiles.h"

// A tile has N rows of the weights and up to K columns. The cube takes it transposed, and x as the first two of M rows.
constexpr int M = 16, N = 64, K = 256;
constexpr int X_BYTES = M * K * sizeof(bfloat16_t), W_BYTES = K * N * sizeof(bfloat16_t);

using GlobalW = GlobalTensor<bfloat16_t, Shape<1, 1, 1, DYNAMIC, N>, pto::Stride<1, 1, 1, 1, DYNAMIC>, Layout::DN>;
using StagedX = Tile<TileType::Mat, bfloat16_t, M, K, BLayout::ColMajor, 2, DYNAMIC, SLayout::RowMajor>;
using StagedW = Tile<TileType::Mat, bfloat16_t, K, N, BLayout::RowMajor, DYNAMIC, N, SLayout::ColMajor>;
// Only the valid part of a compact tile is moved.
using CubeX = TileLeftCompact<bfloat16_t, M, K, 2, DYNAMIC>;
using CubeW = TileRightCompact<bfloat16_t, K, N, DYNAMIC, N>;
using Sums = TileAcc<float, M, N, 2, N>;

SIMPLER_KERNEL {
    const simpler::Tensor<bfloat16_t> weights(args[0]), x(args[1]);  // [rows, columns], [2, columns]
    const simpler::Tensor<float> y(args[2]);                         // [2, rows]
    const int buffers = args[3];                                     // 1 or 2
    const int rows = weights.length(0), columns = weights.length(1), tiles = rows / N;
    const int block = simpler_block_index(args), blocks = simpler_block_count(args);
    const int first = tiles * block / blocks * N, end = tiles * (block + 1) / blocks * N;
    auto sums = tile_at<Sums>(0);

    // A flag from a later pipe to an earlier one says that a buffer is free. At first they all are.
    for (int buffer = 0; buffer < buffers; ++buffer) {
        set_flag(PIPE_MTE1, PIPE_MTE2, static_cast<event_t>(buffer));
        set_flag(PIPE_M, PIPE_MTE1, static_cast<event_t>(buffer));
    }
    set_flag(PIPE_FIX, PIPE_M, EVENT_ID0);

    for (int row = first, buffer = 0; row < end; row += N) {
        for (int column = 0; column < columns; column += K, buffer = (buffer + 1) % buffers) {
            const int k = columns - column < K ? columns - column : K;
            const event_t is_free = static_cast<event_t>(buffer);
            GlobalW global_w(weights.at(row) + column, {k}, {columns});
            auto staged_w = tile_at<StagedW>(buffer * W_BYTES, k);
            auto staged_x = tile_at<StagedX>(2 * W_BYTES + column / K * X_BYTES, k);
            auto cube_w = tile_at<CubeW>(buffer * W_BYTES, k);
            auto cube_x = tile_at<CubeX>(buffer * X_BYTES, k);

            wait_flag(PIPE_MTE1, PIPE_MTE2, is_free);
            if (row == first) load(staged_x, x.first + column, columns);  // It stays in L1 for the other rows.
            TLOAD(staged_w, global_w);
            order<PIPE_MTE2, PIPE_MTE1>(buffer);

            wait_flag(PIPE_M, PIPE_MTE1, is_free);
            TEXTRACT(cube_x, staged_x, 0, 0);
            TEXTRACT(cube_w, staged_w, 0, 0);
            set_flag(PIPE_MTE1, PIPE_MTE2, is_free);
            order<PIPE_MTE1, PIPE_M>(buffer);

            if (column == 0) {
                wait_flag(PIPE_FIX, PIPE_M, EVENT_ID0);
                TMATMUL(sums, cube_x, cube_w);
            } else {
                pipe_barrier(PIPE_M);
                TMATMUL_ACC(sums, sums, cube_x, cube_w);
            }
            set_flag(PIPE_M, PIPE_MTE1, is_free);
        }
        order<PIPE_M, PIPE_FIX>();
        store(y.first + row, sums, rows);
        set_flag(PIPE_FIX, PIPE_M, EVENT_ID0);
    }

    // A flag left set would release the core's next kernel too early.
    for (int buffer = 0; buffer < buffers; ++buffer) {
        wait_flag(PIPE_MTE1, PIPE_MTE2, static_cast<event_t>(buffer));
        wait_flag(PIPE_M, PIPE_MTE1, static_cast<event_t>(buffer));
    }
    wait_flag(PIPE_FIX, PIPE_M, EVENT_ID0);
    pipe_barrier(PIPE_ALL);
}
