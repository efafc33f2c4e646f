// What a matrix core does, in the executor and in the library.
#include "compare.h"

template <typename T, int Rows, int Cols, int ValidRows = Rows, int ValidCols = Cols>
using Nz = Tile<TileType::Mat, T, Rows, Cols, BLayout::ColMajor, ValidRows, ValidCols, SLayout::RowMajor>;
template <typename T, int Rows, int Cols>
using Zn = Tile<TileType::Mat, T, Rows, Cols, BLayout::RowMajor, Rows, Cols, SLayout::ColMajor>;

template <typename T, typename Sum, int M, int K, int N>
static void products() {
    using A = TileLeft<T, 32, 64, M, K>;
    using B = TileRight<T, 64, 64, K, N>;
    using C = TileAcc<Sum, 32, 64, M, N>;
    using Bias = Tile<TileType::Bias, Sum, 1, 64>;
    constexpr bool is_known = !IS_EARLY || std::is_same_v<T, half> || std::is_integral_v<T>;
    AGREE(T, T, TLOAD(at<Nz<T, 32, 64, M, K>>(), global<T, M, K, 96>()));
    AGREE(T, T, TMOV(at<A>(), at<Nz<T, 32, 64, M, K>>()), TMOV(at<B>(), at<Nz<T, 64, 64, K, N>, 16384>()));
    AGREE(T, T, TEXTRACT(at<B>(), at<Nz<T, 96, 128>>(), 32, 64), TEXTRACT(at<A>(), at<Zn<T, 64, 96>>(), 16, 32));
    AGREE_IF(is_known, T, Sum, TMATMUL(at<C>(), at<A>(), at<B>()));
    AGREE_IF(is_known, T, Sum, TMATMUL_ACC(at<C>(), at<C>(), at<A>(), at<B>()));
    AGREE_IF(is_known, T, Sum, TMATMUL_ACC(at<C>(), at<C, 16384>(), at<A>(), at<B>()));
    AGREE_IF(is_known, T, Sum, TMATMUL_BIAS(at<C>(), at<A>(), at<B>(), at<Bias>()));
}

static void transfers() {
    using Sums = TileAcc<float, 32, 64, 19, 40>;
    using Rows = std::remove_reference_t<decltype(global<float, 19, 40, 72>())>;
    AGREE(half, half, TLOAD(at<Zn<half, 64, 48>>(), global<half, 64, 48, 1, 80, Layout::DN>()));
    AGREE(float, float, TSTORE(global<float, 19, 40, 72>(), at<Sums>()));
    AGREE(float, half, TMOV(at<Nz<half, 32, 64, 19, 40>>(), at<Sums>()));
    AGREE_IF(!IS_EARLY, float, float, TSTORE<Sums, Rows, AtomicType::AtomicAdd>(global<float, 19, 40, 72>(), at<Sums>()));
    AGREE_IF(
        false, float, float,
        TSTORE<Sums, Rows, AtomicType::AtomicNone, ReluPreMode::NormalRelu>(global<float, 19, 40, 72>(), at<Sums>())
    );
#if SIMPLER_PTO_VERSION > 1
    using Halves = std::remove_reference_t<decltype(global<half, 19, 40, 72>())>;
    AGREE(float, bfloat16_t, TSTORE(global<bfloat16_t, 19, 40, 72>(), at<Sums>()));
    AGREE(half, half, TSTORE<Sums, Halves, AtomicType::AtomicAdd>(global<half, 19, 40, 72>(), at<Sums>()));
    using Boxes = GlobalTensor<half, Shape<1, 4, 2, 16, 16>, Stride<4096, 768, 256, 16, 1>, Layout::NZ>;
    AGREE(half, half, Boxes boxes(reinterpret_cast<half *>(global_memory)); TLOAD(at<Nz<half, 32, 64>>(), boxes));
#endif
}

// An a5's accumulator is twice an a2a3's.
static void buffers() {
    const bool is_a5 = NPUMemoryModel::Instance().GetArch() == NPUArch::A5;
#ifdef SIMPLER_A5
    if (!is_a5) simpler_fail("the library has an a2a3's buffers");
    using C = TileAcc<float, 16, 16>;
    AGREE(float, float, TSTORE(global<float, 16, 16, 16>(), at<C, 255 * 1024>()));
#else
    if (is_a5) simpler_fail("the library has an a5's buffers");
#endif
}

SIMPLER_KERNEL {
    begin(args);
    products<float, float, 32, 64, 64>();
    products<half, float, 19, 37, 40>();
    products<bfloat16_t, float, 1, 64, 48>();
    products<int8_t, int32_t, 23, 64, 33>();
    transfers();
    buffers();
    finish(args, 1);
}
