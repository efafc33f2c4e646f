// The calls of a replay's host program, on host memory. Freeing it leaves a copy in left.bin.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>

using aclError = int;
using aclrtStream = void *;
enum { ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEMCPY_HOST_TO_DEVICE };

inline size_t allocated;
inline int lane;

inline aclError aclInit(const char *) { return 0; }
inline aclError aclFinalize() { return 0; }
inline aclError aclrtSetDevice(int) { return 0; }
inline aclError aclrtResetDevice(int) { return 0; }
inline aclError aclrtCreateStream(aclrtStream *) { return 0; }
inline aclError aclrtSynchronizeStream(aclrtStream) { return 0; }
inline aclError aclrtDestroyStream(aclrtStream) { return 0; }
inline aclError aclrtMalloc(void **memory, size_t size, int) { return !(*memory = std::malloc(allocated = size)); }
inline aclError aclrtMemcpy(void *to, size_t, const void *from, size_t size, int) {
    std::memcpy(to, from, size);
    return 0;
}
inline aclError aclrtFree(void *memory) {
    FILE *file = std::fopen("left.bin", "wb");
    return std::fwrite(memory, 1, allocated, file) != allocated || std::fclose(file);
}
