// The entry of the resident loop that is built from Rust, and the operations that it has no known
// name for in LLVM IR. aicore/ir/npu/src/resident.rs declares them.
#include "entry.h"

// Weak, or CANN would register them as kernels.
#define FOR_RUST extern "C" __attribute__((weak)) __aicore__

extern "C" __aicore__ void NAMED(loop)(__gm__ uint8_t *arena, uint64_t index, uint64_t kind);

FOR_RUST uint64_t NAMED(command)() { return command(); }

FOR_RUST void NAMED(report)(uint64_t cond) { set_cond(cond); }

FOR_RUST uint64_t NAMED(physical_id)() { return get_coreid() & SIMPLER_PHYSICAL_ID_MASK; }

FOR_RUST uint64_t NAMED(counter)() { return get_sys_cnt(); }

// Only an a5's cores are asked to read their own registers.
FOR_RUST uint64_t NAMED(read_register)([[maybe_unused]] uint64_t address) {
#ifdef SIMPLER_A5
    return static_cast<uint32_t>(ld_dev(reinterpret_cast<int32_t *>(address), 0));
#else
    return 0;
#endif
}

FOR_RUST void NAMED(call)(uint64_t code, __gm__ int64_t *args) { reinterpret_cast<KernelEntry>(code)(args); }

namespace {

SIMPLER_INLINE void serve(__gm__ uint8_t *arena, uint32_t index) { NAMED(loop)(arena, index, KIND); }

}  // namespace
