// C = A B for square matrices, on one matrix core, in tiles of 128. A and B are float32 or bfloat16.
#include <pto/pto-inst.hpp>

#include "shared.h"

using namespace pto;

constexpr int SIDE = 128;

template <typename T>
using Block = GlobalTensor<T, Shape<1, 1, 1, SIDE, SIDE>, Stride<1, 1, 1, DYNAMIC, 1>>;

template <typename T>
static void multiply(T *a, T *b, float *c, int n) {
    Tile<TileType::Mat, T, SIDE, SIDE, BLayout::ColMajor, SIDE, SIDE, SLayout::RowMajor> a_staged, b_staged;
    TileLeft<T, SIDE, SIDE> left;
    TileRight<T, SIDE, SIDE> right;
    TileAcc<float, SIDE, SIDE> sums;
    TASSIGN(a_staged, 0), TASSIGN(b_staged, SIDE * SIDE * sizeof(T));
    TASSIGN(left, 0), TASSIGN(right, 0), TASSIGN(sums, 0);
    for (int row = 0; row < n; row += SIDE) {
        for (int col = 0; col < n; col += SIDE) {
            for (int k = 0; k < n; k += SIDE) {
                Block<T> a_block(a + row * n + k, {}, {n}), b_block(b + k * n + col, {}, {n});
                TLOAD(a_staged, a_block), TLOAD(b_staged, b_block);
                hand_over(PIPE_MTE2, PIPE_MTE1);
                TMOV(left, a_staged), TMOV(right, b_staged);
                hand_over(PIPE_MTE1, PIPE_M);
                k == 0 ? TMATMUL(sums, left, right) : TMATMUL_ACC(sums, sums, left, right);
                pipe_barrier(PIPE_ALL);
            }
            Block<float> c_block(c + row * n + col, {}, {n});
            TSTORE(c_block, sums);
            pipe_barrier(PIPE_ALL);
        }
    }
}

SIMPLER_KERNEL {
    const Unchecked unchecked(args);
    const simpler_tensor *a = simpler_tensor_arg(args, 0), *b = simpler_tensor_arg(args, 1);
    float *c = SIMPLER_DATA(float, simpler_tensor_arg(args, 2));
    if (a->data_type == SIMPLER_FLOAT32) {
        multiply(SIMPLER_DATA(float, a), SIMPLER_DATA(float, b), c, a->shape[0]);
    } else {
        multiply(SIMPLER_DATA(bfloat16_t, a), SIMPLER_DATA(bfloat16_t, b), c, a->shape[0]);
    }
}
