// Binaries and their functions, and the option lists that both routes share.
#include "host.h"

namespace fake {

static_assert(sizeof(Option) == 20 && sizeof(Options) == 16);

static u32 images;

u32 load_option(const Options *options, u32 id, u32 otherwise) {
    if (!options) return otherwise;
    require(options->items || options->count == 0, "the load options are NULL");
    for (size_t i = 0; i < options->count; i++) {
        const Option &option = options->items[i];
        require(option.id >= 1 && option.id <= 3, "a load option is unknown");
        if (option.id == id) otherwise = option.value;
    }
    return otherwise;
}

bool asks_for_batch_mode(const Options *attributes) {
    if (!attributes) return false;
    require(attributes->items, "a launch config needs attrs, even for a count of 0");
    bool batch = false;
    for (size_t i = 0; i < attributes->count; i++) {
        require(attributes->items[i].id == 1, "a launch attribute is unknown");
        batch = uint8_t(attributes->items[i].value) == 1;
    }
    return batch;
}

void *load_cores(Kind kind, u32 magic, const void *image, u64 size) {
    Resource binary{kind, &healthy_current()};
    require(magic == MIXED_MAGIC, "the magic is not that of a mixed AICore image");
    require(image && size > 0, "the image is empty");
    Kernel kernel = parse_core_image(string(static_cast<const char *>(image), size));
    kernel.library = text("cores-%u.so", ++images);
    string path = binary.device->disk + "/" + kernel.library;
    int file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0755);
    bool saved = write(file, image, size) == ssize_t(size);
    close(file);
    if (!saved) refuse(MEMORY_ALLOCATION, "cannot write %s", path.c_str());
    binary.kernels["0"] = kernel;
    return add_handle(binary);
}

static string read_file(const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) refuse(PARAM_INVALID, "%s: %s", path, strerror(errno));
    string whole;
    char part[4096];
    for (ssize_t size; (size = read(file, part, sizeof part)) > 0;) whole.append(part, size);
    close(file);
    return whole;
}

void *load_descriptor(const char *path, const Options *options) {
    Resource binary{Kind::Descriptor, &healthy_current()};
    // CANN replaces the path's extension with .json, and reads that file.
    const char *extension = path ? strrchr(path, '.') : nullptr;
    require(extension && strcmp(extension, ".json") == 0, "a descriptor's name ends in .json");
    require(load_option(options, 3, ~0u) == 0, "a descriptor needs CPU kernel mode 0");
    binary.kernels = parse_descriptor(read_file(path));
    return add_handle(binary);
}

void *find_function(const void *handle, Kind kind, const string &name) {
    const Resource &binary = look_up(handle, kind);
    auto found = binary.kernels.find(name);
    if (found == binary.kernels.end()) refuse(PARAM_INVALID, "no kernel %s", name.c_str());
    Resource function{Kind::Function, binary.device};
    function.owner = bits(handle);
    function.kernels.insert(*found);
    return add_handle(function);
}

const Kernel &only_kernel(const void *handle, Kind kind) {
    return look_up(handle, kind).kernels.begin()->second;
}

void unload(const void *binary) {
    auto found = resources().find(bits(binary));
    bool image = found != resources().end() && found->second.kind == Kind::Image;
    release_binary(binary, image ? Kind::Image : Kind::Descriptor);
}

}  // namespace fake
