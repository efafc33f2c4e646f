// Preloaded, it counts the calls with which a process starts, finishes, renames or removes a file.
// At call number KILL_AT it raises KILL_SIGNAL; with 0 for that, the disk is full from then on.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int calls, is_full;

static void count(void) {
    if (__atomic_add_fetch(&calls, 1, __ATOMIC_SEQ_CST) == atoi(getenv("KILL_AT"))) {
        int number = atoi(getenv("KILL_SIGNAL"));
        is_full = number == 0;
        signal(number, SIG_DFL);
        kill(getpid(), number);
    }
}

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

int flock(int file, int how) { return count(), NEXT(flock)(file, how); }
int futimens(int file, const struct timespec times[2]) { return count(), NEXT(futimens)(file, times); }
int rename(const char *from, const char *to) { return count(), NEXT(rename)(from, to); }
int unlink(const char *path) { return count(), NEXT(unlink)(path); }

ssize_t write(int file, const void *bytes, size_t size) {
    struct stat found;
    if (is_full && fstat(file, &found) == 0 && S_ISREG(found.st_mode)) {
        errno = ENOSPC;
        return -1;
    }
    return NEXT(write)(file, bytes, size);
}
