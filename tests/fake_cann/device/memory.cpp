// Device memory and register windows, at the addresses that the host chooses.
#include <sys/mman.h>

#include "device.h"

namespace fake {

constexpr u64 GARBAGE_SIZE = 4 * MIB;
constexpr u64 CHUNK = 1 << 16;
constexpr u64 REGISTERS_SIZE = 2 * PMU_WINDOWS * CLUSTER_WINDOW;

static int garbage_file, register_file;
// The cores' own view, which stays when the host unmaps the AICPU's.
static char *registers;
static char chunk[CHUNK];

static void *map_file(int file, u64 size) {
    void *view = MAP_FAILED;
    if (ftruncate(file, size) == 0) {
        view = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    }
    if (view != MAP_FAILED) return view;
    perror("fake CANN: the device has no memory");
    _exit(1);
}

void prepare_memory() {
    garbage_file = memfd_create("garbage", 0);
    register_file = memfd_create("registers", 0);
    registers = static_cast<char *>(map_file(register_file, REGISTERS_SIZE));
    u64 *garbage = static_cast<u64 *>(map_file(garbage_file, GARBAGE_SIZE));
    for (u64 i = 0; i < GARBAGE_SIZE / 8; i++) {
        garbage[i] = (i + 1) * 0x9e3779b97f4a7c15 | 0x0101010101010101;
    }
    munmap(garbage, GARBAGE_SIZE);
}

static bool map_at(u64 address, u64 size, int access, int flags, int file, u64 offset) {
    void *wanted = reinterpret_cast<void *>(address);
    return mmap(wanted, size, access, flags | MAP_FIXED_NOREPLACE, file, offset) == wanted;
}

// Private views of one small file: garbage everywhere, at no cost until a page is touched.
bool allocate(u64 address, u64 size) {
    for (u64 done = 0; done < size; done += GARBAGE_SIZE) {
        u64 part = size - done < GARBAGE_SIZE ? size - done : GARBAGE_SIZE;
        int access = PROT_READ | PROT_WRITE | PROT_EXEC, flags = MAP_PRIVATE | MAP_NORESERVE;
        if (!map_at(address + done, part, access, flags, garbage_file, 0)) return false;
    }
    return true;
}

// Whole pages are mapped afresh, so that a large range costs no memory.
bool clear(u64 address, u64 size) {
    u64 head = -address % CHUNK < size ? -address % CHUNK : size, pages = (size - head) / CHUNK * CHUNK;
    char *start = reinterpret_cast<char *>(address);
    memset(start, 0, head);
    memset(start + head + pages, 0, size - head - pages);
    int access = PROT_READ | PROT_WRITE | PROT_EXEC, flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    return pages == 0 || mmap(start + head, pages, access, flags | MAP_FIXED, -1, 0) != MAP_FAILED;
}

bool map_window(u64 address, u64 window) {
    return map_at(address, CLUSTER_WINDOW, PROT_READ | PROT_WRITE, MAP_SHARED, register_file,
                  window * CLUSTER_WINDOW);
}

u32 *core_register(u32 cluster, u32 sub, u32 offset) {
    char *window = registers + cluster * CLUSTER_WINDOW + sub * CORE_WINDOW;
    return reinterpret_cast<u32 *>(window + offset);
}

template <class Word> static u64 move_word(u64 address, char *bytes, bool to_device) {
    Word word, *cell = reinterpret_cast<Word *>(address);
    if (to_device) {
        memcpy(&word, bytes, sizeof word);
        __atomic_store_n(cell, word, __ATOMIC_RELEASE);
    } else {
        word = __atomic_load_n(cell, __ATOMIC_ACQUIRE);
        memcpy(bytes, &word, sizeof word);
    }
    return sizeof word;
}

// A run in flight uses the same words, so none may tear.
static void move_chunk(u64 address, u64 size, bool to_device) {
    for (u64 done = 0; done < size;) {
        u64 at = address + done, left = size - done;
        if (at % 8 == 0 && left >= 8) done += move_word<u64>(at, chunk + done, to_device);
        else if (at % 4 == 0 && left >= 4) done += move_word<u32>(at, chunk + done, to_device);
        else done += move_word<char>(at, chunk + done, to_device);
    }
}

static u64 chunk_at(u64 address, u64 end) {
    u64 room = CHUNK - address % CHUNK;
    return end - address < room ? end - address : room;
}

bool serve_write(u64 address, u64 size) {
    for (u64 at = address, part; (part = chunk_at(at, address + size)) > 0; at += part) {
        if (!receive_all(DEVICE_SOCKET, chunk, part)) return false;
        move_chunk(at, part, true);
        __builtin___clear_cache(reinterpret_cast<char *>(at), reinterpret_cast<char *>(at + part));
    }
    return true;
}

bool serve_read(u64 address, u64 size) {
    for (u64 at = address, part; (part = chunk_at(at, address + size)) > 0; at += part) {
        move_chunk(at, part, false);
        if (!send_all(DEVICE_SOCKET, chunk, part)) return false;
    }
    return true;
}

}  // namespace fake
