// The core's side of the protocol in device/abi/src/protocol.rs, for an NPU.
#include "entry.h"

namespace {

// Writes one line back, and waits until it has arrived.
SIMPLER_INLINE void publish(__gm__ void *line) {
    dcci(line, SINGLE_CACHE_LINE, CACHELINE_OUT);
    dsb(static_cast<mem_dsb_t>(0));
}

// Introduces the core, and returns its payloads once the scheduler has answered.
SIMPLER_INLINE __gm__ simpler_payload *shake_hands(__gm__ uint8_t *arena, uint32_t index) {
    auto *line = reinterpret_cast<__gm__ simpler_handshake *>(arena + SIMPLER_HANDSHAKES_OFFSET) + index;
    volatile __gm__ simpler_handshake *handshake = line;
    handshake->kind = KIND;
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

// Stops the PMU. On an a5 the core then takes its own counts, which clears them. The total reads 0
// if anything slow comes first, even one load that misses the cache, so `window` is at hand.
SIMPLER_INLINE void stop_counting([[maybe_unused]] __gm__ simpler_context *context, [[maybe_unused]] uint64_t window) {
    set_ctrl(get_ctrl() & ~uint64_t{1});
#ifdef SIMPLER_A5
    auto *registers = reinterpret_cast<int32_t *>(window + SIMPLER_A5_PMU_BASE);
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
    auto *context = reinterpret_cast<__gm__ simpler_context *>(payloads + 2);
    const uint64_t window = counted ? static_cast<volatile __gm__ simpler_context *>(context)->window : 0;
    if (counted) set_ctrl(get_ctrl() | 1);
    reinterpret_cast<KernelEntry>(payload->code)(slot->args);
    // A kernel need not wait for its own pipes and write-backs, and FIN would overtake them.
    pipe_barrier(PIPE_ALL);
    dsb(static_cast<mem_dsb_t>(0));
    const uint64_t end = timed ? get_sys_cnt() : 0;
    if (counted) stop_counting(context, window);
    if (timed) {
        payload->end = end;
        payload->start = start;
        payload->receive = receive;
        publish(slot);
    }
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

SIMPLER_INLINE void serve(__gm__ uint8_t *arena, uint32_t index) {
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

}  // namespace
