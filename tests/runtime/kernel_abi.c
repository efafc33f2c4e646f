/* A kernel that knows only the published ABI: slot numbers and byte offsets. It adds its scalar to
 * a strided INT32 matrix, and reports what it was told in a second, INT64 tensor. */
#include <stdint.h>

#define FIELD(type, base, offset) (*(const type *)((const char *)(base) + (offset)))

void kernel_entry(int64_t *args) {
    int64_t matrix = args[0], local = args[48], global = args[49];
    int32_t *first = (int32_t *)FIELD(uint64_t, matrix, 0) + FIELD(uint64_t, matrix, 24);
    for (uint32_t i = 0; i < FIELD(uint32_t, matrix, 44); i++)
        for (uint32_t j = 0; j < FIELD(uint32_t, matrix, 48); j++)
            first[i * FIELD(uint32_t, matrix, 72) + j * FIELD(uint32_t, matrix, 76)] += (int32_t)args[2];

    int64_t *seen = (int64_t *)FIELD(uint64_t, args[1], 0);
    *seen++ = matrix % 64;
    *seen++ = FIELD(uint64_t, matrix, 0) % 1024;
    *seen++ = FIELD(int64_t, matrix, 8);
    *seen++ = FIELD(int64_t, matrix, 16);
    *seen++ = FIELD(uint32_t, matrix, 36);
    *seen++ = FIELD(uint8_t, matrix, 40);
    *seen++ = FIELD(uint8_t, matrix, 42);
    *seen++ = FIELD(int64_t, matrix, 64);
    *seen++ = args[2];
    *seen++ = FIELD(int32_t, local, 0);
    *seen++ = FIELD(int32_t, local, 4);
    *seen++ = FIELD(int64_t, local, 40);
    *seen++ = FIELD(int32_t, global, 0);
}
