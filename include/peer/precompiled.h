// What the toolchain compiles once for all of the simulator's kernels that use the PTO library.
#include "../simpler/kernel.h"

#include <pto/pto-inst.hpp>
