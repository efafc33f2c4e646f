// Takes the steps that its scalars describe, which script.rs makes. A comment names each line for the tests.
#include <simpler/kernel.h>

SIMPLER_KERNEL {
    volatile uint32_t sum = 0;
    for (uint32_t scalar = 0; scalar < simpler_core()->scalars; ++scalar) {
        const uint64_t step = args[simpler_core()->tensors + scalar];
        const int tensor = step >> 5 & 7, only = step >> 8 & 15, count = step >> 12 & 4095, shift = step >> 24 & 127;
        const int64_t member = step >> 31 & 1 ? simpler_lane(args) : simpler_block_index(args);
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
        }
    }
}
