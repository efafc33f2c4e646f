// Doubles a tile.
#include "pto/pto-inst.hpp"

using namespace pto;

SIMPLER_KERNEL {
#ifdef SIMPLER_PTO_VERSION
    simpler_fail("the hooks take this version for a known one");
#endif
    if (NPUMemoryModel::Instance().GetArch() != NPUArch::A5) simpler_fail("the library has an a2a3's buffers");
    GlobalTensor<float, Shape<1, 1, 1, 8, 8>, Stride<1, 1, 1, 8, 1>> values(SIMPLER_DATA(float, simpler_tensor_arg(args, 0)));
    Tile<TileType::Vec, float, 8, 8> tile;
    TASSIGN(tile, 0);
    TLOAD(tile, values);
    pipe_barrier(PIPE_ALL);
    TADD(tile, tile, tile);
    pipe_barrier(PIPE_ALL);
    TSTORE(values, tile);
}
