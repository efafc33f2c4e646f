// The device's process, and the socket to it.
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "host.h"

namespace fake {

static int spawn(Device &device, int socket) {
    const Chip &chip = settings().chip;
    const string words[] = {
        "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu",
        "-cpu", text("max,cntfrq=%lu", chip.ticks_per_us * 1000000),
        settings().device_program, chip.a5 ? "a5" : "a2a3", device.disk,
        text("%d", device.logical()), text("%lu", device.sync_base), text("%d", getpid()),
    };
    char *list[std::size(words) + 1] = {};
    for (size_t i = 0; i < std::size(words); i++) list[i] = const_cast<char *>(words[i].c_str());
    char **command = is_emulated() ? list : list + 5;

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, DEVICE_SOCKET);
    // In a group of its own it outlives a signal to the host's, long enough to remove its folder.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    int error = posix_spawnp(&device.pid, command[0], &actions, &attributes, command, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(socket);
    if (error) refuse(DEVICE_SETUP, "%s: %s", command[0], strerror(error));
    return device.pid;
}

void start_device(Device &device) {
    string disk = variable("TMPDIR", "/tmp") + "/fake-cann-XXXXXX";
    if (!mkdtemp(disk.data())) refuse(DEVICE_SETUP, "%s: %s", disk.c_str(), strerror(errno));
    device.disk = disk;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        refuse(DEVICE_SETUP, "no socket: %s", strerror(errno));
    }
    device.socket = ends[0];
    // The lock is held across a request, so a wedged device must not be awaited for ever.
    timeval patience{60, 0};
    for (int way : {SO_RCVTIMEO, SO_SNDTIMEO}) {
        setsockopt(device.socket, SOL_SOCKET, way, &patience, sizeof patience);
    }
    note(text("pid=%d", spawn(device, ends[1])));
    ask(device, {Op::Status});
}

void stop_device(Device &device) {
    if (device.pid > 0) {
        kill(device.pid, SIGKILL);
        while (waitpid(device.pid, nullptr, 0) < 0 && errno == EINTR) {}
    }
    if (device.socket >= 0) close(device.socket);
    if (!device.disk.empty()) remove_folder(device.disk.c_str());
}

Reply ask(Device &device, Request request, const void *sent, void *received) {
    Reply reply;
    int socket = device.socket;
    errno = 0;
    bool answered = send_all(socket, &request, sizeof request) &&
                    (!sent || send_all(socket, sent, request.size)) &&
                    (!received || receive_all(socket, received, request.size)) &&
                    receive_all(socket, &reply, sizeof reply);
    if (!answered) {
        if (errno == EFAULT) violation("a copy ran off the end of its host memory");
        shutdown(socket, SHUT_RDWR);
        device.poisoned = true;
        refuse(SOCKET_CLOSE, "the link to the device process is gone");
    }
    device.poisoned |= reply.faulted;
    if (*reply.violation) violation(reply.violation);
    if (reply.code) refuse(reply.code, "%s", reply.why);
    return reply;
}

}  // namespace fake
