// Loads eight rows from a view of four. Included like this, the library keeps its assertions.
#include "pto/pto-inst.hpp"

using namespace pto;

SIMPLER_KERNEL {
    GlobalTensor<float, Shape<1, 1, 1, 4, 8>, Stride<1, 1, 1, 8, 1>> values(SIMPLER_DATA(float, simpler_tensor_arg(args, 0)));
    Tile<TileType::Vec, float, 8, 8> tile;
    TASSIGN(tile, 0);
    TLOAD(tile, values);
}
