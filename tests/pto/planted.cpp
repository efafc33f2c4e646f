// y = x + 1 through two buffers, with the fault that its scalar chooses. For planted.py, a comment gives each finding
// at its line: the fault's number, the kind, and "sanitized" if only such a run has it. "after" marks the other access.
#include <pto/pto-inst.hpp>

using namespace pto;

constexpr int ROWS = 4, COLS = 64, ROUNDS = 4, BYTES = ROWS * COLS * sizeof(float);
using Block = Tile<TileType::Vec, float, ROWS, COLS>;
using Rows = GlobalTensor<float, Shape<1, 1, 1, ROWS, COLS>, Stride<1, 1, 1, COLS, 1>>;

SIMPLER_KERNEL {
    float *x = SIMPLER_DATA(float, simpler_tensor_arg(args, 0)), *y = SIMPLER_DATA(float, simpler_tensor_arg(args, 1));
    const int64_t fault = simpler_scalar_arg(args, 2);
    Block in, out, ones;
    TASSIGN(ones, fault == 1 ? 192 * 1024 - 32 : fault == 2 ? 4 * BYTES + 4 : fault == 3 ? 1 << 30 : 4 * BYTES);
    if (fault != 4) TEXPANDS(ones, 1.0f);  // 1 tile-capacity, 2 tile-alignment, 3 tile-capacity, 5 after
    if (fault != 5) set_flag(PIPE_V, PIPE_S, EVENT_ID0), wait_flag(PIPE_V, PIPE_S, EVENT_ID0);
    if (fault != 4) ones.SetValue(3, 1.0f);  // 5 pipe-race sanitized
    pipe_barrier(PIPE_ALL);

    for (int round = 0; round < ROUNDS; round++) {
        const event_t id = round % 2;
        const bool has_earlier = round >= 2, has_later = round + 2 < ROUNDS;
        TASSIGN(in, id * BYTES), TASSIGN(out, (2 + id) * BYTES);
        Rows from(x + round * ROWS * COLS + (fault == 6 ? 1 << 28 : 0));
        Rows to((fault == 7 ? x : y) + round * ROWS * COLS);

        if (has_earlier && fault != 8) wait_flag(PIPE_V, PIPE_MTE2, id);
        TLOAD(in, from);  // 6 out-of-bounds, 8 pipe-race, 9 after
        if (fault != 9) set_flag(PIPE_MTE2, PIPE_V, id), wait_flag(PIPE_MTE2, PIPE_V, id);
        if (has_earlier && fault != 10) wait_flag(PIPE_MTE3, PIPE_V, id);
        TADD(out, in, ones);  // 4 uninitialized-read sanitized, 8 after, 9 pipe-race, 10 pipe-race, 11 after
        if (has_later && fault != 8) set_flag(PIPE_V, PIPE_MTE2, id);
        if (fault != 11) set_flag(PIPE_V, PIPE_MTE3, id), wait_flag(PIPE_V, PIPE_MTE3, id);
        TSTORE(to, out);  // 7 store-to-input, 10 after, 11 pipe-race, 12 unfinished-transfer sanitized
        if (has_later && fault != 10) set_flag(PIPE_MTE3, PIPE_V, id);
    }
    if (fault == 13) {
        Tile<TileType::Mat, float, ROWS, COLS> staged;
        Rows from(x);
        TASSIGN(staged, 0);
        TLOAD(staged, from);  // 13 wrong-core
    }
    // Without those flags the last one would not stand for the loads.
    if (fault == 9 || fault == 11) pipe_barrier(PIPE_ALL);
    if (fault != 12) set_flag(PIPE_MTE3, PIPE_S, EVENT_ID0), wait_flag(PIPE_MTE3, PIPE_S, EVENT_ID0);
}
