// What a vector core does, in the executor and in the library.
#include "compare.h"

template <typename T, int Rows = 19, int Cols = 83, PadValue Pad = PadValue::Null>
using Block = Tile<TileType::Vec, T, 32, 96, BLayout::RowMajor, Rows, Cols, SLayout::NoneBox, 512, Pad>;
template <typename T>
using Column = Tile<TileType::Vec, T, 32, 1, BLayout::ColMajor, 19, 1>;
template <typename T>
using Row = Tile<TileType::Vec, T, 1, 96, BLayout::RowMajor, 1, 83>;

#define X at<Block<T>>()
#define Y at<Block<T>, 16384>()
#define Z at<Block<T>, 32768>()
#define COLUMN at<Column<T>, 49152>()
#define ROW at<Row<T>, 49152>()

template <typename T>
static void moves() {
    AGREE(T, T, TLOAD(X, global<T, 19, 83, 100>()));
    AGREE(T, T, TLOAD(at<Block<T, 19, 83, PadValue::Min>>(), global<T, 19, 83, 83>()));
    AGREE(T, T, TLOAD(COLUMN, global<T, 19, 1, 1, 1, Layout::DN>()));
    AGREE(T, T, TSTORE(global<T, 19, 83, 100>(), X));
    AGREE(T, T, TMOV(Y, X), TEXPANDS(Z, T(3)));
    AGREE(T, T, TFILLPAD_INPLACE(at<Block<T, 32, 96, PadValue::Min>>(), X));
    AGREE(T, T, TFILLPAD(at<Block<T, 32, 96, PadValue::Max>, 16384>(), X));
    AGREE(T, T, TROWEXPAND(X, COLUMN), TCOLEXPAND(Y, ROW));
}

template <typename T>
static void arithmetic() {
    AGREE(T, T, TADD(Z, X, Y), TSUB(X, X, Y));
    AGREE(T, T, TMUL(Z, X, Y), TDIV(Y, X, Y));
    AGREE(T, T, TMAX(Z, X, Y), TMIN(X, X, Y));
    AGREE(T, T, TADDS(X, X, T(0.3)), TSUBS(Y, Y, T(0.3)), TMULS(Z, Z, T(0.3)));
    AGREE(T, T, TDIVS(X, X, T(0.3)), TMAXS(Y, Y, T(0)), TMINS(Z, Z, T(0)));
    AGREE(T, T, TRECIP(X, X), TNEG(Y, Y), TRELU(Z, Z));
    AGREE(T, T, TROWSUM(COLUMN, X, Y));
    AGREE(T, T, TROWMAX(COLUMN, X, Y));
    AGREE(T, T, TCOLMAX(ROW, X));
    AGREE(T, T, TSQRT(Y, X));
    if constexpr (std::is_same_v<T, float> || std::is_same_v<T, half>) {
        AGREE(T, T, TEXP(X, X));
        AGREE(T, T, TROWEXPANDSUB(X, X, COLUMN), TROWEXPANDMUL(Y, Y, COLUMN), TROWEXPANDDIV(Z, Z, COLUMN));
        AGREE(T, T, TROWEXPANDADD(X, X, COLUMN), TROWEXPANDMAX(Y, Y, COLUMN), TROWEXPANDMIN(Z, Z, COLUMN));
        AGREE(T, T, TCOLEXPANDSUB(X, X, ROW), TCOLEXPANDMUL(Y, Y, ROW), TCOLEXPANDDIV(Z, Z, ROW));
    }
    if constexpr (std::is_same_v<T, float>) {
        using Eight = Tile<TileType::Vec, T, 32, 8, BLayout::RowMajor, 19, 8>;
        AGREE_IF(!IS_EARLY, T, T, TROWEXPANDMUL(X, X, at<Eight, 49152>()));
        AGREE(T, T, TRSQRT(Y, X), TCOLSUM(ROW, X));
        AGREE(T, T, TROWEXPANDEXPDIF(X, X, COLUMN), TCOLEXPANDEXPDIF(Y, Y, ROW));
        // Tiles that overlap in part, and an instruction that the executor does not know.
        AGREE_IF(false, T, T, TADD(at<Block<T>, 384>(), X, Y), TABS(Z, Z));
    }
}

template <typename From, typename To>
static void conversion() {
    AGREE(From, To, TCVT(at<Block<To>, 16384>(), at<Block<From>>(), RoundMode::CAST_ROUND));
}

// The values are first made finite, as the executor leaves others to the library.
template <typename To, RoundMode Mode, typename T = float>
static void rounding() {
    AGREE(
        T, To, TEXPANDS(Y, -100.0f), TMAX(X, Y, X), TMINS(X, X, 100.0f), TCVT(at<Block<To>, 16384>(), X, Mode)
    );
}

static void expect_events(const char *expected, void (*body)(), bool forwards = true) {
    std::string events;
    {
        Tap tap(forwards);
        body();
        events = tap.events;
    }
    if (events != expected) simpler_fail("the events are '%s', and not '%s'", events.c_str(), expected);
}

template <typename T = float>
static void stream() {
    expect_events("TLOAD set15 wait15 TABS barrier50 TCVT barrier70 all00 ", [] {
        TLOAD(X, global<T, 19, 83, 100>());
        set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
        wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
        TABS(X, X);
        pipe_barrier(PIPE_V);
        TCVT(at<Block<half>, 16384>(), X, RoundMode::CAST_RINT);
        pipe_barrier(PIPE_ALL);
        SYNCALL();
    });
    expect_events("TBROADCAST TGATHER TSCATTER TPUT_ASYNC TGET_ASYNC TLOAD TSTORE ", [] {
        auto &own = global<T, 19, 83, 100>();
        comm::ParallelGroup<std::remove_reference_t<decltype(own)>> group(&own, 1, 0);
        const comm::AsyncSession session{};
        comm::TBROADCAST(group, own, X), comm::TGATHER(group, own, X), comm::TSCATTER(group, own, X, Y);
        comm::TPUT_ASYNC(own, own, session), comm::TGET_ASYNC(own, own, session);
        comm::TREDUCE(group, own, X, Y, comm::ReduceOp::Sum);
    });
#if SIMPLER_PTO_VERSION > 1
    expect_events("TLOAD set15 wait15 TNEG barrier50 ", [] {
        Event<Op::TLOAD, Op::TNEG> loaded = TLOAD(X, global<T, 19, 83, 100>());
        TNEG(X, X, loaded);
        TSYNC<Op::TNEG>();
    });
    // One core plays both ends, which the checks would refuse.
    expect_events("push00 pop00 free00 ", [] {
        using Queue = TPipe<0, Direction::DIR_V2C, 1024, 2>;
        using Sent = Tile<TileType::Vec, T, 16, 16>;
        using Taken = Tile<TileType::Mat, T, 16, 16>;
        Queue queue(global_memory, 0, 0);
        TPUSH<Queue, Sent, TileSplitAxis::TILE_NO_SPLIT>(queue, at<Sent>());
        TPOP<Queue, Taken, TileSplitAxis::TILE_NO_SPLIT>(queue, at<Taken>());
        TFREE<Queue, TileSplitAxis::TILE_NO_SPLIT>(queue);
    }, false);
#endif
}

SIMPLER_KERNEL {
    begin(args);
    stream();
    moves<float>(), moves<half>(), moves<int8_t>();
    arithmetic<float>(), arithmetic<half>(), arithmetic<bfloat16_t>();
    using T = int32_t;
    AGREE(T, T, TADD(Z, X, Y));
    conversion<float, half>(), conversion<float, bfloat16_t>(), conversion<half, float>(), conversion<bfloat16_t, float>();
    conversion<int32_t, float>(), conversion<int8_t, half>();
    AGREE(float, half, TCVT(at<Block<half>>(), at<Block<float>>(), RoundMode::CAST_RINT));
    rounding<int32_t, RoundMode::CAST_RINT>(), rounding<int16_t, RoundMode::CAST_ROUND>();
    rounding<int8_t, RoundMode::CAST_FLOOR>(), rounding<int8_t, RoundMode::CAST_NONE>();
    finish(args, 0);
}
