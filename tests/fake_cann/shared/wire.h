// What the host libraries and the device program say over their socket. The host sends a Request,
// the bytes of a copy or a Work follow, and the device ends with a Reply.
#pragma once
#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/socket.h>

#include "chip.h"

namespace fake {

enum Code {
    ACL_INVALID_PARAM = 100000,
    UNINITIALIZED = 100001,
    REPEAT_INITIALIZE = 100002,
    REPEAT_FINALIZE = 100037,
    PARAM_INVALID = 107000,
    INVALID_DEVICE = 107001,
    CONTEXT_NULL = 107002,
    STREAM_CONTEXT = 107003,
    TIMESTAMP_INVALID = 107006,
    INVALID_HANDLE = 107017,
    TASK_ABORT = 107022,
    NOT_SUPPORTED = 207000,
    MEMORY_ALLOCATION = 207001,
    NO_DEVICE = 207004,
    ACL_INTERNAL_ERROR = 500000,
    INTERNAL_ERROR = 507000,
    EVENT_NOT_COMPLETE = 507006,
    CONTEXT_RELEASE = 507007,
    AICORE_TIMEOUT = 507014,
    AICORE_EXCEPTION = 507015,
    AICPU_TIMEOUT = 507017,
    AICPU_EXCEPTION = 507018,
    KERNEL_LOOKUP = 507027,
    DEVICE_SETUP = 507033,
    VECTOR_TIMEOUT = 507034,
    VECTOR_EXCEPTION = 507035,
    SYNC_TIMEOUT = 507046,
    DRIVER_ERROR = 507899,
    SOCKET_CLOSE = 507901,
};

constexpr int DEVICE_SOCKET = 3;

enum class Op : u64 { Status, Allocate, MapWindow, Unmap, Write, Read, Clear, Submit };

struct Request {
    Op op;
    u64 address = 0, size = 0;
    u64 window = 0;  // a physical cluster, or PMU_WINDOWS more for its counters on a2a3
    u64 task = 0;    // the one that the reply is about
};

constexpr u64 PMU_WINDOWS = 36;

enum class Engine : u32 { Event, Bootstrap, Aicpu, Cores };

struct Work {
    Engine engine;
    u32 blocks;
    u64 after;  // the task before it on its stream, or 0
    u64 timeout_us;
    bool has_profile_channel;
    char library[128];
    char entries[2][256];  // the AICPU's, or the AIC's and the AIV's
    alignas(16) unsigned char args[1024];
};

struct Reply {
    int code;
    bool pending, faulted;
    u64 stamp_us;
    char why[400], violation[160];
};

template <class Byte, class Transfer> bool transfer_all(Byte *bytes, u64 size, Transfer transfer) {
    while (size > 0) {
        ssize_t moved = transfer(bytes, size);
        if (moved < 0 && errno == EINTR) continue;
        if (moved <= 0) return false;
        bytes += moved;
        size -= moved;
    }
    return true;
}

inline bool send_all(int socket, const void *bytes, u64 size) {
    auto some = [=](const char *at, u64 left) { return send(socket, at, left, MSG_NOSIGNAL); };
    return transfer_all(static_cast<const char *>(bytes), size, some);
}

inline bool receive_all(int socket, void *bytes, u64 size) {
    auto some = [=](char *at, u64 left) { return recv(socket, at, left, 0); };
    return transfer_all(static_cast<char *>(bytes), size, some);
}

// Whichever side outlives the other removes the folder that stands for the device's disk.
inline void remove_folder(const char *folder) {
    auto one = [](const char *path, const struct stat *, int, FTW *) { return remove(path); };
    nftw(folder, one, 8, FTW_DEPTH | FTW_PHYS);
}

}  // namespace fake
