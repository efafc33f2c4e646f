// The core's side of the protocol in abi/src/protocol.rs, for an NPU. It is compiled once for the
// AICs and once for the AIVs, with SIMPLER_CHIP set to a2a3 or a5, and the two are linked.
#include <simpler/kernel.h>

#ifdef __DAV_VEC__
#define KIND_NAME aiv
#else
#define KIND_NAME aic
#endif

// CANN reads the tiling key and the kind from the end of the name, and the host reads the rest.
#define JOIN(chip, stamp, kind) simpler_##chip##_##stamp##_0_mix_##kind
#define ENTRY(chip, stamp, kind) JOIN(chip, stamp, kind)

namespace {

using KernelEntry = void (*)(__gm__ int64_t *);

SIMPLER_INLINE uint32_t command() {
    uint64_t value;
    __asm__ volatile("MOV %0, DATA_MAIN_BASE\n" : "=l"(value));
    return static_cast<uint32_t>(value);
}

// Writes one line back, and waits until it has arrived.
SIMPLER_INLINE void publish(__gm__ void *line) {
    dcci(line, SINGLE_CACHE_LINE, CACHELINE_OUT);
    dsb(static_cast<mem_dsb_t>(0));
}

SIMPLER_INLINE uint32_t core_index() {
#ifdef __DAV_VEC__
    return get_block_num() + get_block_idx() * get_subblockdim() + get_subblockid();
#else
    return get_block_idx();
#endif
}

// Introduces the core, and returns its payloads once the scheduler has answered.
SIMPLER_INLINE __gm__ simpler_payload *shake_hands(__gm__ uint8_t *arena, uint32_t index) {
#ifdef __DAV_VEC__
    const uint32_t kind = SIMPLER_KIND_AIV;
#else
    const uint32_t kind = SIMPLER_KIND_AIC;
#endif
    auto *line = reinterpret_cast<__gm__ simpler_handshake *>(arena + SIMPLER_HANDSHAKES_OFFSET) + index;
    volatile __gm__ simpler_handshake *handshake = line;
    handshake->kind = kind;
    handshake->physical_id = get_coreid() & SIMPLER_PHYSICAL_ID_MASK;
    handshake->done = index + 1;
    publish(line);
    for (;;) {
        if (command() == SIMPLER_COMMAND_CLOSED) continue;
        dcci(line, SINGLE_CACHE_LINE);
        if (const uint64_t payloads = handshake->payloads) {
            set_cond(SIMPLER_COND_IDLE);
            return reinterpret_cast<__gm__ simpler_payload *>(payloads);
        }
    }
}

// On an a5 the core takes its own counts, which clears them.
SIMPLER_INLINE void leave_counts([[maybe_unused]] __gm__ simpler_context *context) {
#ifdef SIMPLER_A5
    auto *registers = reinterpret_cast<int32_t *>(context->window + SIMPLER_A5_PMU_BASE);
#define READ(field, offset) context->field = static_cast<uint32_t>(ld_dev(registers, offset));
    SIMPLER_A5_PMU_READS(READ)
    publish(context->counters);
#endif
}

SIMPLER_INLINE void run(uint32_t number, __gm__ simpler_payload *payloads) {
    __gm__ simpler_payload *slot = payloads + (number & 1);
    // The kernel's descriptors and tensors were written by others too.
    dcci(slot, ENTIRE_DATA_CACHE);
    volatile __gm__ simpler_payload *payload = slot;
    const bool timed = payload->timed != 0;
    const uint64_t receive = timed ? get_sys_cnt() : 0;
    set_cond(number);
    const uint64_t start = timed ? get_sys_cnt() : 0;
    const bool counted = payload->counted != 0;
    if (counted) set_ctrl(get_ctrl() | 1);
    reinterpret_cast<KernelEntry>(payload->code)(slot->args);
    // A kernel need not wait for its own write-backs, and FIN would overtake them.
    dsb(static_cast<mem_dsb_t>(0));
    if (counted) set_ctrl(get_ctrl() & ~uint64_t{1});
    if (timed) {
        payload->end = get_sys_cnt();
        payload->start = start;
        payload->receive = receive;
        publish(slot);
    }
    if (counted) leave_counts(reinterpret_cast<__gm__ simpler_context *>(payloads + 2));
    set_cond(number | SIMPLER_COND_FIN);
}

// A core that returns before its fast path is closed can hang a later launch.
SIMPLER_INLINE void await_release(__gm__ uint8_t *arena, uint32_t index) {
    auto *word = reinterpret_cast<__gm__ uint64_t *>(arena + SIMPLER_RELEASED_OFFSET) + index / 64;
    volatile __gm__ uint64_t *released = word;
    do {
        dcci(word, SINGLE_CACHE_LINE);
    } while ((*released >> index % 64 & 1) == 0);
    dsb(static_cast<mem_dsb_t>(0));
}

}  // namespace

#if defined(SIMPLER_A5) && defined(__DAV_VEC__)
// An a5 gives a launch only the vector modes that the compiler saw its entry use, and kernels may
// use both. Linkage, types and operations are those known to get both modes on silicon. CANN would
// register a global SIMT function as a second kernel, and clang drops a local one's constant argument.
static __simt_vf__ LAUNCH_BOUND(1024) __aicore__ void use_simt(__gm__ uint32_t *words) {
    words[threadIdx.x] = threadIdx.x;
}

__simd_vf__ __aicore__ void use_simd(__ubuf__ uint32_t *words) { words[0] += 1; }
#endif

extern "C" __global__ __aicore__ void ENTRY(SIMPLER_CHIP, SIMPLER_STAMP, KIND_NAME)(__gm__ uint8_t *arena) {
    // Every run has its arena at the same address, so lines of the last may be here still.
    dcci(arena, ENTIRE_DATA_CACHE);
    [[maybe_unused]] const uint64_t sync_base = reinterpret_cast<__gm__ simpler_run *>(arena)->sync_base;
#ifndef SIMPLER_A5
    set_ffts_base_addr(sync_base);
#elif defined(__DAV_VEC__)
    if (sync_base != 0) {  // Never, on this chip.
        cce::async_invoke<use_simt>(cce::dim3{1, 1, 1}, reinterpret_cast<__gm__ uint32_t *>(arena));
        use_simd((__ubuf__ uint32_t *)0);
    }
#endif
    const uint32_t index = core_index();
    __gm__ simpler_payload *payloads = shake_hands(arena, index);
    for (uint32_t last = SIMPLER_COMMAND_IDLE;;) {
        const uint32_t next = command();
        if (next == SIMPLER_COMMAND_EXIT || next == SIMPLER_COMMAND_CLOSED) break;
        if (next != last) run(next, payloads);
        last = next;
    }
    set_cond(SIMPLER_COND_EXITED);
    await_release(arena, index);
}
