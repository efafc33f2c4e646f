// Serves the host until its socket closes.
#include <poll.h>
#include <sys/mman.h>

#include "device.h"

namespace fake {

static bool serve_one() {
    Request request;
    Reply reply{};
    Work work;
    if (!receive_all(DEVICE_SOCKET, &request, sizeof request)) return false;
    u64 address = request.address, size = request.size;
    bool mapped = true, connected = true;
    switch (request.op) {
        case Op::Status: break;
        case Op::Allocate: mapped = allocate(address, size); break;
        case Op::MapWindow: mapped = map_window(address, request.window); break;
        case Op::Unmap: munmap(reinterpret_cast<void *>(address), size); break;
        case Op::Write: connected = serve_write(address, size); break;
        case Op::Read: connected = serve_read(address, size); break;
        case Op::Clear: mapped = clear(address, size); break;
        case Op::Submit:
            connected = receive_all(DEVICE_SOCKET, &work, sizeof work);
            if (connected) submit(request.task, work, reply);
    }
    if (!mapped) {
        reply.code = MEMORY_ALLOCATION;
        snprintf(reply.why, sizeof reply.why, "the device cannot map memory: %s", strerror(errno));
    }
    advance_tasks();
    report(request.op == Op::Status ? request.task : 0, reply);
    return connected && send_all(DEVICE_SOCKET, &reply, sizeof reply);
}

// PR_SET_PDEATHSIG would fire when the thread that opened the device ends. The socket closes with
// the whole process, unless a fork of it lives on; hence the look at the parent.
static void serve(int host_pid) {
    while (getppid() == host_pid) {
        pollfd host{DEVICE_SOCKET, POLLIN, 0};
        if (poll(&host, 1, advance_tasks() ? 2 : 200) > 0 && !serve_one()) return;
    }
}

}  // namespace fake

int main(int count, char **words) {
    using namespace fake;
    if (count != 6) {
        fprintf(stderr, "%s is started by the stand-in's aclrtSetDevice\n", words[0]);
        return 2;
    }
    chip = strcmp(words[1], "a5") == 0 ? A5 : A2A3;
    disk = words[2];
    sync_base = strtoull(words[4], nullptr, 10);
    // Two dies of a 910C share one Linux.
    first_cpu = !chip.a5 && atoi(words[3]) % 2 ? 8 : 0;
    int host_pid = atoi(words[5]);
    std::string folder = std::string("device-") + words[3];
    device_log.name(folder.c_str(), "device", host_pid, "aicpu_scheduler");
    mkdir("/usr/lib64/aicpu_kernels/0", 0755);
    mkdir("/usr/lib64/aicpu_kernels/0/aicpu_kernels_device", 0755);
    prepare_memory();
    catch_crashes();
    serve(host_pid);
    remove_folder(disk);
    _exit(0);
}
