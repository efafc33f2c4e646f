// Sends the device's kernel folder to a temporary one, by interposing libc.
#include <dlfcn.h>

#include "device.h"

namespace fake {

static std::string redirect(const char *path) {
    const std::string root = "/usr/lib64/aicpu_kernels";
    std::string whole = path;
    if ((whole + "/").compare(0, root.size() + 1, root + "/") != 0) return whole;
    // A path that could climb out of the folder finds nothing.
    if (whole.find("/..") != std::string::npos) return disk + std::string("/no/such/file");
    return disk + whole.substr(root.size());
}

static int open_file(const char *path, int flags, va_list rest) {
    bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    return openat(AT_FDCWD, redirect(path).c_str(), flags, creates ? va_arg(rest, mode_t) : 0);
}

}  // namespace fake

using namespace fake;

EXPORT int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int file = open_file(path, flags, rest);
    va_end(rest);
    return file;
}

EXPORT int open64(const char *path, int flags, ...) __attribute__((alias("open")));

EXPORT int rename(const char *from, const char *to) noexcept {
    return renameat(AT_FDCWD, redirect(from).c_str(), AT_FDCWD, redirect(to).c_str());
}

EXPORT int unlink(const char *path) noexcept {
    return unlinkat(AT_FDCWD, redirect(path).c_str(), 0);
}

EXPORT int chmod(const char *path, mode_t mode) noexcept {
    return fchmodat(AT_FDCWD, redirect(path).c_str(), mode, 0);
}

EXPORT int mkdir(const char *path, mode_t mode) noexcept {
    return mkdirat(AT_FDCWD, redirect(path).c_str(), mode);
}

EXPORT void *dlopen(const char *path, int flags) noexcept {
    static auto real = reinterpret_cast<void *(*)(const char *, int)>(dlsym(RTLD_NEXT, "dlopen"));
    return real(path ? redirect(path).c_str() : nullptr, flags);
}
