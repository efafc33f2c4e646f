// libunified_dlog.so
#include "../host/host.h"

using namespace fake;

static string at_level(int module, int level) { return text("module=%d level=%d", module, level); }

EXPORT void DlogRecord(int module, int level, const char *format, ...) {
    va_list values;
    va_start(values, format);
    auto body = [&] { host_log().record(module, level, format, values); };
    call(__func__, {}, at_level(module, level), body);
    va_end(values);
}

EXPORT int CheckLogLevel(int module, int level) {
    bool enabled = false;
    call(__func__, {}, at_level(module, level), [&] { enabled = host_log().enabled(level); });
    return enabled;
}

EXPORT int dlog_setlevel(int module, int level, int) {
    return call(__func__, {}, at_level(module, level), [&] {
        if (level < 0 || level > 4) refuse(-1, "level %d is unknown", level);
        host_log().threshold = level;
    });
}
