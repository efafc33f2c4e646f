// The intrinsics of LLVM IR for an AICore, in terms of those of C++. `bisheng` renames llvm.hivm.X to
// standin.hivm.X, and links these in.
#undef __asm__
#define HIVM(name) __asm__("standin.hivm." name)

void invalidate(__gm__ void *at, uint64_t extent) HIVM("DCCI");
void write_back(__gm__ void *at, uint64_t extent, uint64_t action) HIVM("DCCI.DST");
void barrier(uint64_t scope) HIVM("DSB");

void invalidate(__gm__ void *at, uint64_t extent) { dcci(at, cache_extent_t(extent)); }

void write_back(__gm__ void *at, uint64_t extent, uint64_t action) {
    if (action != CACHELINE_OUT) __builtin_trap();
    dcci(at, cache_extent_t(extent), CACHELINE_OUT);
}

void barrier(uint64_t scope) {
    if (scope != DSB_ALL) __builtin_trap();
    dsb(DSB_ALL);
}

#ifndef STANDIN_KERNEL
uint64_t control() HIVM("GET.CTRL");
void set_control(uint64_t value) HIVM("SET.CTRL");
void drain(uint64_t pipe) HIVM("BARRIER");

uint64_t control() { return get_ctrl(); }
void set_control(uint64_t value) { set_ctrl(value); }

void drain(uint64_t pipe) {
    if (pipe != PIPE_ALL) __builtin_trap();
    pipe_barrier(PIPE_ALL);
}
#endif
