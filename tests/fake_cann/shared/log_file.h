// One of CANN's log files under ASCEND_PROCESS_LOG_PATH.
#pragma once
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

namespace fake {

class LogFile {
public:
    int threshold = 3;

    // The file appears with its first line.
    void name(const char *folder, const char *stem, int host_pid, const char *process_name) {
        process = process_name;
        const char *level = getenv("ASCEND_GLOBAL_LOG_LEVEL");
        if (level && level[0] >= '0' && level[0] <= '4' && !level[1]) threshold = level[0] - '0';
        const char *root = getenv("ASCEND_PROCESS_LOG_PATH");
        if (!root || !*root) return;
        char stamp[32];
        long micros = now(stamp, "%Y%m%d%H%M%S");
        snprintf(path, sizeof path, "%s/debug/%s/%s-%d_%s%03ld.log", root, folder, stem, host_pid,
                 stamp, micros / 1000);
        root_length = strlen(root);
    }

    bool enabled(int level) const { return level >= threshold && level <= 3; }

    void record(int module, int level, const char *format, va_list values) const {
        if (!enabled(level) || !*path) return;
        static const char *const LEVELS[] = {"DEBUG", "INFO", "WARNING", "ERROR"};
        char stamp[32], message[1024], line[1400];
        long micros = now(stamp, "%Y-%m-%d-%H:%M:%S");
        vsnprintf(message, sizeof message, format, values);
        int length = snprintf(line, sizeof line, "[%s] %s(%d,%.64s):%s.%03ld.%03ld %s\n",
                              LEVELS[level], module_name(module), getpid(), process, stamp,
                              micros / 1000, micros % 1000, message);
        make_folders();
        int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0640);
        if (file < 0) return;
        if (write(file, line, length) < 0) perror(path);
        close(file);
    }

private:
    char path[4096] = "";
    size_t root_length = 0;
    const char *process = "";

    static long now(char (&stamp)[32], const char *format) {
        timespec time;
        tm parts;
        clock_gettime(CLOCK_REALTIME, &time);
        strftime(stamp, sizeof stamp, format, localtime_r(&time.tv_sec, &parts));
        return time.tv_nsec / 1000;
    }

    static const char *module_name(int module) {
        switch (module & 0xffff) {
            case 7: return "RUNTIME";
            case 25: return "CCECPU";
            case 33: return "APP";
            case 36: return "AICPU";
            case 48: return "ASCENDCL";
            default: return "UNKNOWN";
        }
    }

    // The root itself is left to the user, since CANN may not create it.
    void make_folders() const {
        char folder[sizeof path] = "";
        for (size_t end = root_length + 1; end < strlen(path); end++) {
            if (path[end] == '/') mkdir(static_cast<char *>(memcpy(folder, path, end)), 0750);
        }
    }
};

}  // namespace fake
