// Saves the library that its block describes, and answers with its VERSION.
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "toy.h"

#define FOLDER "/usr/lib64/aicpu_kernels/0/aicpu_kernels_device/"

extern "C" u32 DynTileFwkBackendKernelServerInit(u64 **args) {
    u64 *block = args[5];
    block[17] = VERSION;
    int file = open(FOLDER "toy.part", O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (write(file, reinterpret_cast<void *>(block[15]), block[16]) < 0) return 1;
    return close(file) || chmod(FOLDER "toy.part", 0755) ||
           rename(FOLDER "toy.part", FOLDER "libtoy.so");
}

extern "C" u32 DynTileFwkBackendKernelServer(void *) { return 0; }

// The second version is also the one that lacks an export.
#if VERSION == 1
extern "C" u32 StaticTileFwkBackendKernelServer(void *) { return 0; }
#endif
