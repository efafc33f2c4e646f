// One token's attention. Block b appends head b's key and value to the cache, and then serves the query heads that
// share them. The cache is read in chunks, and the last is cut to its valid rows, so nothing needs a mask.
#include <pto/pto-inst.hpp>

#include "tiles.h"

constexpr int HEAD = 64, CHUNK = 64;
constexpr float SCALE = 0.125f;  // 1 / sqrt(HEAD)

using Head = Tile<TileType::Vec, float, 1, HEAD>;
using Half = Tile<TileType::Vec, float, 1, HEAD / 2>;
using Chunk = Tile<TileType::Vec, float, CHUNK, HEAD, BLayout::RowMajor, DYNAMIC, HEAD>;
// A chunk's part of the row of scores, as a column.
using ChunkScores = Tile<TileType::Vec, float, CHUNK, 1, BLayout::ColMajor, DYNAMIC, 1>;

// Addresses in the unified buffer.
constexpr int HEAD_BYTES = HEAD * sizeof(float), HALF_BYTES = HEAD_BYTES / 2;
constexpr int QKV = 0, SCORES = ROW_BYTES, SCRATCH = 2 * ROW_BYTES, RESULT = 3 * ROW_BYTES, ROWS = SPLIT + ROW_BYTES;
constexpr int COS = ROWS + CHUNK * HEAD_BYTES, SIN = COS + HEAD_BYTES, PART = SIN + HEAD_BYTES;
constexpr int REDUCED = PART + HEAD_BYTES;

// Gives a head of qkv its position, in place: x * cos + (x with its halves swapped) * sin.
SIMPLER_INLINE Head rotated(int head) {
    const int address = QKV + head * HEAD_BYTES;
    for (int half = 0; half < 2; ++half) {
        auto other = tile_at<Half>(address + (1 - half) * HALF_BYTES);
        auto sin = tile_at<Half>(SIN + half * HALF_BYTES), product = tile_at<Half>(PART + half * HALF_BYTES);
        TMUL(product, other, sin);
    }
    auto x = tile_at<Head>(address), cos = tile_at<Head>(COS), part = tile_at<Head>(PART);
    pipe_barrier(PIPE_V);
    TMUL(x, x, cos);
    pipe_barrier(PIPE_V);
    TADD(x, x, part);
    pipe_barrier(PIPE_V);
    return x;
}

// Loads the chunk of keys or values that begins at position `start`, once the chunk before has been used.
SIMPLER_INLINE Chunk chunk_at(__gm__ float *rows, int start, int length) {
    auto chunk = tile_at<Chunk>(ROWS, length - start < CHUNK ? length - start : CHUNK);
    order<PIPE_V, PIPE_MTE2>();
    load(chunk, rows + start * HEAD);
    order<PIPE_MTE2, PIPE_V>();
    return chunk;
}

// scores = keys query
SIMPLER_INLINE void score(Head &query, __gm__ float *keys, int length) {
    for (int start = 0; start < length; start += CHUNK) {
        auto chunk = chunk_at(keys, start, length);
        auto scratch = tile_at<Chunk>(SCRATCH, chunk.GetValidRow());
        auto scores = tile_at<ChunkScores>(SCORES + start * sizeof(float), chunk.GetValidRow());
        TCOLEXPANDMUL(chunk, chunk, query);
        pipe_barrier(PIPE_V);
        TROWSUM(scores, chunk, scratch);
        pipe_barrier(PIPE_V);
    }
}

// scores = softmax(scores * SCALE)
SIMPLER_INLINE void softmax(int length) {
    auto scores = tile_at<Row<float>>(SCORES, length), scratch = tile_at<Row<float>>(SCRATCH, length);
    auto reduced = tile_at<Single>(REDUCED);
    auto reduced_column = tile_at<SingleColumn>(REDUCED);
    TMULS(scores, scores, SCALE);
    pipe_barrier(PIPE_V);
    TROWMAX(reduced, scores, scratch);
    pipe_barrier(PIPE_V);
    TROWEXPANDSUB(scores, scores, reduced_column);
    pipe_barrier(PIPE_V);
    TEXP(scores, scores);
    pipe_barrier(PIPE_V);
    TROWSUM(reduced, scores, scratch);
    pipe_barrier(PIPE_V);
    TROWEXPANDDIV(scores, scores, reduced_column);
    pipe_barrier(PIPE_V);
}

// sum = scores values
SIMPLER_INLINE void mix(Head &sum, __gm__ float *values, int length) {
    auto part = tile_at<Head>(PART);
    TEXPANDS(sum, 0.0f);
    for (int start = 0; start < length; start += CHUNK) {
        auto chunk = chunk_at(values, start, length);
        auto scratch = tile_at<Chunk>(SCRATCH, chunk.GetValidRow());
        auto scores = tile_at<ChunkScores>(SCORES + start * sizeof(float), chunk.GetValidRow());
        TROWEXPANDMUL(chunk, chunk, scores);
        pipe_barrier(PIPE_V);
        TCOLSUM(part, chunk, scratch, true);
        pipe_barrier(PIPE_V);
        TADD(sum, sum, part);
        pipe_barrier(PIPE_V);
    }
}

SIMPLER_KERNEL {
    const simpler::Tensor<float> qkv(args[0]);       // [2, width]: the query heads, then the keys, then the values
    const simpler::Tensor<float> rotation(args[1]);  // [2, HEAD]: this position's cos and sin
    const simpler::Tensor<float> cache(args[2]);     // [2 * kv_heads, length, HEAD]: the last position is this one
    const simpler::Tensor<bfloat16_t> out(args[3]);  // [2, heads * HEAD]
    const int kv_head = simpler_block_index(args), kv_heads = simpler_block_count(args);
    const int width = qkv.length(1), length = cache.length(1), heads = out.length(1) / HEAD, group = heads / kv_heads;
    __gm__ float *keys = cache.at(kv_head), *values = cache.at(kv_heads + kv_head);

    auto all = tile_at<Row<float>>(QKV, width), rest = tile_at<Row<float>>(SCRATCH, width);
    auto cos = tile_at<Head>(COS), sin = tile_at<Head>(SIN);
    load(all, qkv.at(0));
    load(rest, qkv.at(1));
    load(cos, rotation.at(0));
    load(sin, rotation.at(1));
    order<PIPE_MTE2, PIPE_V>();
    TADD(all, all, rest);
    pipe_barrier(PIPE_V);

    auto key = rotated(heads + kv_head), value = tile_at<Head>(QKV + (heads + kv_heads + kv_head) * HEAD_BYTES);
    order<PIPE_V, PIPE_MTE3>();
    store(keys + (length - 1) * HEAD, key);
    store(values + (length - 1) * HEAD, value);
    order<PIPE_MTE3, PIPE_MTE2>();  // They are read back with the rest of the cache.

    for (int member = 0; member < group; ++member) {
        auto query = rotated(kv_head * group + member), sum = tile_at<Head>(RESULT + member * HEAD_BYTES);
        score(query, keys, length);
        softmax(length);
        mix(sum, values, length);
    }
    auto result = tile_at<Row<float>>(RESULT, group * HEAD), scratch = tile_at<Row<float>>(SCRATCH, group * HEAD);
    store_split(out, kv_head * group * HEAD, result, scratch);
    pipe_barrier(PIPE_ALL);
}
