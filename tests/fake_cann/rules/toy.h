// What the rules program and its toy images share.
#pragma once
#include <stdint.h>

using u32 = uint32_t;
using u64 = uint64_t;

constexpr u32 GO = 7, FINISHED = 0x80000007;

enum class CoreAct : u32 { Serve, Return, CrashCube, CrashVector, HangVector, ServeAndReturn };

struct CoreReport {
    u64 id, block, blocks, sub, subs, first_command, kernel_result, counter, done, released;
};

// The AICores' argument. AICs report first, then AIVs.
struct Board {
    CoreAct act;
    u32 installs_sync_base;
    u64 sync_base, kernel;
    u64 a5, windows[108];
    u64 arrived, cpus[6];
    CoreReport cores[6];
};

enum class CpuAct : u32 { Serve, Peek, Poke, Mask, Log, Files, Fail, Abort, Overflow, Hang };

struct CpuArgs {
    CpuAct act;
    u32 value;
    u64 address, result;
};
