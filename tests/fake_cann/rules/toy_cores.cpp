// Cores that report what the hooks tell them, wait for one command and call one kernel. FLAW picks
// a way for the image to be wrong.
#include "toy.h"

extern "C" {
u64 standin_command(), standin_core_id(), standin_counter(), standin_block_index();
u64 standin_block_count(), standin_subblock_id(), standin_subblock_count();
void standin_set_cond(u64), standin_set_sync_base(u64), standin_dsb();
void standin_dcci(const void *, int, int), standin_no_such_hook();
}

static void run(Board &board, bool vector) {
    u64 block = standin_block_index(), blocks = standin_block_count(), sub = standin_subblock_id();
    if (board.installs_sync_base) standin_set_sync_base(board.sync_base);
    CoreReport &report = board.cores[vector ? blocks + 2 * block + sub : block];
    report = {standin_core_id(), block, blocks, sub, standin_subblock_count(), standin_command(),
              0, standin_counter(), 0, 0};
    standin_dcci(&report, 0, 1);
    standin_dsb();
    __atomic_store_n(&report.done, 1, __ATOMIC_RELEASE);
    if (board.act == (vector ? CoreAct::CrashVector : CoreAct::CrashCube)) __builtin_trap();
    bool retires = board.act == CoreAct::Serve || (vector && board.act == CoreAct::HangVector);
    if (retires || board.act == CoreAct::ServeAndReturn) {
        while (standin_command() != GO) {}
        report.kernel_result = reinterpret_cast<u32 (*)()>(board.kernel)();
    }
    standin_set_cond(FINISHED);
    while (retires && !__atomic_load_n(&report.released, __ATOMIC_ACQUIRE)) standin_command();
}

extern "C" void toy_0_mix_aic(Board *board) { run(*board, false); }

#if FLAW == 1
extern "C" void other_0_mix_aiv(Board *board) { run(*board, true); }
#else
extern "C" void toy_0_mix_aiv(Board *board) { run(*board, true); }
#endif

#if FLAW == 2
extern "C" void toy_1_mix_aiv(Board *board) { run(*board, true); }
#elif FLAW == 3
extern "C" void unlinkable() { standin_no_such_hook(); }
#endif
