// Copies memory.bin to the device and launches the task once. The file begins with a payload for
// each lane, and every address in it is an offset from its start.
#include <acl/acl.h>
#include <simpler/abi.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <vector>

#define CHECK(call)                                          \
    if (const aclError error = (call)) {                     \
        std::fprintf(stderr, "%s gave %d\n", #call, error);  \
        return 1;                                            \
    }

extern "C" void launch_replay(void *payloads, void *stream);

static void relocate(char *memory, int64_t base) {
    auto *payloads = reinterpret_cast<simpler_payload *>(memory);
    for (int slot = 0; slot < payloads->tensors; ++slot) {
        reinterpret_cast<simpler_tensor *>(memory + payloads->args[slot])->buffer_addr += base;
    }
    for (int lane = 0; lane < 3; ++lane) {
        for (int slot = 0; slot < 50; ++slot) {
            // The last two slots hold the contexts.
            if (slot < payloads->tensors || slot >= 48) payloads[lane].args[slot] += base;
        }
    }
}

int main() {
    const char *path = std::getenv("REPLAY_MEMORY"), *number = std::getenv("REPLAY_DEVICE");
    std::ifstream file(path ? path : "memory.bin", std::ios::binary | std::ios::ate);
    std::vector<char> memory(file ? static_cast<size_t>(file.tellg()) : 0);
    if (memory.empty() || !file.seekg(0).read(memory.data(), memory.size())) {
        std::fputs("cannot read memory.bin\n", stderr);
        return 1;
    }

    const int device = number ? std::atoi(number) : 0;
    aclrtStream stream = nullptr;
    void *base = nullptr;
    CHECK(aclInit(nullptr));
    CHECK(aclrtSetDevice(device));
    CHECK(aclrtCreateStream(&stream));
    CHECK(aclrtMalloc(&base, memory.size(), ACL_MEM_MALLOC_HUGE_FIRST));
    relocate(memory.data(), reinterpret_cast<int64_t>(base));
    CHECK(aclrtMemcpy(base, memory.size(), memory.data(), memory.size(), ACL_MEMCPY_HOST_TO_DEVICE));
    launch_replay(base, stream);
    CHECK(aclrtSynchronizeStream(stream));
    CHECK(aclrtFree(base));
    CHECK(aclrtDestroyStream(stream));
    CHECK(aclrtResetDevice(device));
    CHECK(aclFinalize());
}
