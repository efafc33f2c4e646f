// What a test can read afterwards: the call log, violations and leaks.
#include "host.h"

namespace fake {

static bool broken;

string text(const char *format, ...) {
    char line[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    return line;
}

static int open_call_log() {
    string path = variable("FAKE_CANN_LOG", "");
    if (path.empty()) return -1;
    int file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (file < 0) reject_setting("FAKE_CANN_LOG=" + path + ": " + strerror(errno));
    return file;
}

void log_line(const string &line) {
    static int file = open_call_log();
    if (file >= 0 && write(file, (line + "\n").c_str(), line.size() + 1) < 0) {
        reject_setting(string("FAKE_CANN_LOG: ") + strerror(errno));
    }
}

static void accuse(const string &line) {
    broken = true;
    log_line(line);
    fprintf(stderr, "%s\n", line.c_str());
}

void violation(const string &what) { accuse("VIOLATION " + what); }
void leak(const string &what) { accuse("LEAK " + what); }
bool rules_were_broken() { return broken; }

LogFile &host_log() {
    static LogFile *file = nullptr;
    if (!file) (file = new LogFile)->name("plog", "plog", getpid(), program_invocation_short_name);
    return *file;
}

}  // namespace fake
