// Takes the steps that its scalars describe, which script.rs makes. A comment names each line for the tests.
#include <simpler/tiles.h>

// Reports an event as the hooks of PTO do, on a signal or on a queue of one slot. Nothing waits for it.
static void report(uint8_t kind, const char *name, uint32_t *signal) {
    const simpler_global global = {(uintptr_t)signal, {1, 1, 1, 1, 1}, {1, 1, 1, 1, 1}, {SIMPLER_INT32, 4}};
    simpler_operand operand = {.kind = SIMPLER_OPERAND_FIFO, .fifo = {.slots = 1}};
    if (signal) operand.kind = SIMPLER_OPERAND_GLOBAL, operand.global = global;
    simpler_event event = {.name = name, .operands = &operand, .operand_count = 1, .kind = kind};
    while (name[event.name_len]) ++event.name_len;
    simpler_report_event(&event);
}

SIMPLER_KERNEL {
    volatile uint32_t sum = 0;
    for (uint32_t scalar = 0; scalar < simpler_core()->scalars; ++scalar) {
        const uint64_t step = args[simpler_core()->tensors + scalar];
        const int tensor = step >> 5 & 7, only = step >> 8 & 15, count = step >> 12 & 4095, shift = step >> 24 & 127;
#ifdef __DAV_CUBE__
        const int64_t member = 1;
#else
        const int64_t member = step >> 31 & 1 ? simpler_lane(args) : simpler_block_index(args);
#endif
        const int64_t first = ((int64_t)step >> 32) + member * shift;
        if (only != 15 && only != member) continue;
        const simpler_tensor *view = (const simpler_tensor *)args[tensor];
        uint8_t *bytes = (uint8_t *)view->buffer_addr + view->start_offset * (view->data_type == SIMPLER_UINT8 ? 1 : 4);
        uint32_t *data = (uint32_t *)bytes + first, local[64];
        switch (step & 31) {
        case 0: for (int i = 0; i < count; ++i) sum += data[i]; break;  // Load
        case 1: for (int i = 0; i < count; ++i) sum += data[i]; break;  // Reload
        case 2: for (int i = 0; i < count; ++i) data[i] = 7; break;  // Store
        case 3: for (int i = 0; i < count; ++i) data[i] = 7; break;  // Restore
        case 4: simpler_write_back(args); break;  // WriteBack
        case 5: simpler_wrote_back(data); break;  // WriteLineBack
        case 6: simpler_barrier(); break;  // Barrier
        case 7: for (int i = 0; i < count; ++i) __atomic_fetch_add(data + i, 1, __ATOMIC_RELAXED); break;  // Add
        case 8: __atomic_store_n(data, 1, __ATOMIC_RELEASE); break;  // Release
        case 9: while (__atomic_load_n(data, __ATOMIC_ACQUIRE) != 1) {} break;  // Acquire
        case 10: memcpy(local, data, sizeof local), sum += local[count]; break;  // CopyFrom
        case 11: __builtin_memset(data, 1, 64); break;  // Fill
        case 12: bytes[first] = 0; break;  // StoreByte
        case 13: ((float *)data)[0] *= 2; break;  // Double
        case 14: data[0] = SIMPLER_DATA(uint32_t, (const simpler_tensor *)args[0])[first]; break;  // CopyBetween
        case 15: data[(int64_t)1 << 44] = 7; break;  // Wild
        case 16: for (int i = 0; i < count; ++i) data[2 * i] = 7; break;  // StoreEven
        case 17: while (__atomic_fetch_add(data, 0, __ATOMIC_RELAXED) == 0) {} break;  // AwaitAdd
        case 18: __atomic_fetch_add(data, 1, __ATOMIC_SEQ_CST); break;  // Exchange
        case 19: *(volatile uint32_t *)data = 1; break;  // SetVolatile
        case 20: while (*(volatile uint32_t *)data != 1) {} break;  // AwaitVolatile
        case 21: report(SIMPLER_EVENT_INSTRUCTION, "TNOTIFY", data); break;  // Notify
        case 22: report(SIMPLER_EVENT_INSTRUCTION, "TWAIT", data); break;  // Wait
        case 23: report(SIMPLER_EVENT_SYNC_ALL, "", NULL); break;  // SyncAll
        case 24: report(SIMPLER_EVENT_PUSH, "", NULL); break;  // Push
        case 25: report(SIMPLER_EVENT_POP, "", NULL); break;  // Pop
        case 26: report(SIMPLER_EVENT_FREE, "", NULL); break;  // Free
        case 27: { uint32_t word; memcpy(&word, data, sizeof word), sum += word; } break;  // CastFrom
        }
    }
}
