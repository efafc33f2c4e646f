// For kernels that use the PTO library, which must be included first.
#pragma once

#include "../simpler/kernel.h"

// Waits until the kernel's stores have reached memory.
SIMPLER_INLINE void pipe_sync() { pipe_barrier(PIPE_ALL); }
