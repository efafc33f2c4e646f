// The library includes this after its CPU code, and before the instructions that call that code.
#pragma once

#include_next <pto/common/pto_instr_impl.hpp>

#include <simpler/kernel.h>

#ifdef SIMPLER_PTO_VERSION
#include "../../instructions.h"
#endif
#if SIMPLER_PTO_VERSION > 1
#include "../../event.h"
#endif

namespace pto {
class NPUMemoryModel;
}

namespace simpler::tiles {

// Gives this thread the a5's buffers, in any version of the library that can.
template <typename Model>
void use_a5() {
    if constexpr (requires(Model &model) { Model::Instance().Initialize(decltype(model.GetArch())::A5); }) {
        Model &model = Model::Instance();
        using Arch = decltype(model.GetArch());
        if (model.GetArch() != Arch::A5) model.Initialize(Arch::A5);
    }
}

}  // namespace simpler::tiles

extern "C" SIMPLER_PRIVATE void simpler_pto_begin(const simpler_core_table *core) {
    if (core->is_a5) simpler::tiles::use_a5<pto::NPUMemoryModel>();
#ifdef SIMPLER_PTO_VERSION
    // A kernel that failed may have left by a jump.
    simpler::tiles::nesting = {};
#ifdef SIMPLER_SANITIZE
    simpler::tiles::report_buffers(core);
#endif
#endif
}
