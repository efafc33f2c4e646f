// libruntime.so
#include "../host/host.h"

using namespace fake;

struct DeviceBinary {
    u32 magic, version;
    const void *data;
    u64 length;
};

struct CoreArgs {
    const void *args, *host_inputs;
    u32 size, tiling_offsets[2];
    uint16_t host_input_count;
    uint8_t has_tiling, skips_copy, reserved[4];
};

struct AicpuArgs {
    const char *args;
    const void *host_inputs, *kernel_offsets;
    u32 size;
    uint16_t host_input_count, kernel_offset_count;
    u32 library_offset, kernel_offset;
    uint8_t skips_copy;
    uint16_t timeout;
    uint8_t reserved;
};

struct CpuKernelArgs {
    AicpuArgs base;
    size_t head_offset;
    u32 reserved[4];
};

struct TaskConfig {
    uint8_t qos, part, mode, crosses;
    u32 block_offset, flags, local_memory;
};

static_assert(sizeof(DeviceBinary) == 24 && sizeof(CoreArgs) == 40 && sizeof(AicpuArgs) == 48 &&
              sizeof(CpuKernelArgs) == 72 && sizeof(TaskConfig) == 16);

static string launching(u32 blocks, const void *stream) {
    return text("blocks=%u stream=%u", blocks, number(stream));
}

static void check_plain(const AicpuArgs *args) {
    require(args && args->args && args->size > 0, "the arguments are empty");
    require(!args->skips_copy && !args->host_input_count && !args->kernel_offset_count,
            "the stand-in takes only plain argument bytes from the host");
}

static string name_at(const AicpuArgs &args, u32 offset) {
    require(offset < args.size && memchr(args.args + offset, 0, args.size - offset),
            "a name does not lie within the argument bytes");
    return args.args + offset;
}

EXPORT int rtRegisterAllKernel(const DeviceBinary *binary, void **handle) {
    return call(__func__, {}, text("size=%lu", binary ? binary->length : 0), [&] {
        require(binary && handle, "the binary or the result pointer is NULL");
        require(binary->version == 0, "the binary's version is not 0");
        *handle = load_cores(Kind::Registered, binary->magic, binary->data, binary->length);
    });
}

EXPORT int rtDevBinaryUnRegister(void *handle) {
    return call(__func__, releasing(handle), "", [&] { release_binary(handle, Kind::Registered); });
}

EXPORT int rtKernelLaunchWithHandleV2(void *handle, u64 tiling_key, u32 blocks,
                                      const CoreArgs *args, void *, void *stream,
                                      const TaskConfig *config) {
    return call(__func__, {}, launching(blocks, stream), [&] {
        const Kernel &kernel = only_kernel(handle, Kind::Registered);
        if (tiling_key != 0) refuse(KERNEL_LOOKUP, "no kernel has tiling key %lu", tiling_key);
        require(args, "the arguments are NULL");
        require(!args->skips_copy && !args->host_input_count && !args->has_tiling,
                "the stand-in takes only plain argument bytes from the host");
        require(config && config->mode == 1, "resident AICores need batch mode");
        launch(kernel, blocks, stream, args->args, args->size);
    });
}

EXPORT int rtAicpuKernelLaunchExWithArgs(u32 type, const char *op, u32 blocks,
                                         const AicpuArgs *args, void *, void *stream, u32 flags) {
    return call(__func__, {}, launching(blocks, stream), [&] {
        require(type == 5 && flags == 0, "the bootstrap has kernel type 5 and no flags");
        require(op && strcmp(op, "AST_DYN_AICPU") == 0, "the bootstrap's op is AST_DYN_AICPU");
        check_plain(args);
        Kernel kernel{Engine::Bootstrap, name_at(*args, args->library_offset),
                      {name_at(*args, args->kernel_offset), ""}};
        launch(kernel, blocks, stream, args->args, args->size);
    });
}

EXPORT int rtsBinaryLoadFromFile(const char *path, const Options *options, void **binary) {
    return call(__func__, {}, "", [&] {
        require(binary, "the result pointer is NULL");
        *binary = load_descriptor(path, options);
    });
}

EXPORT int rtsFuncGetByName(void *binary, const char *name, void **function) {
    return call(__func__, {}, text("name=%s", name ? name : ""), [&] {
        require(name && function, "the name or the result pointer is NULL");
        *function = find_function(binary, Kind::Descriptor, name);
    });
}

EXPORT int rtsLaunchCpuKernel(void *function, u32 blocks, void *stream, const Options *config,
                              const CpuKernelArgs *args) {
    return call(__func__, {}, launching(blocks, stream), [&] {
        const Kernel &kernel = only_kernel(function, Kind::Function);
        require(kernel.engine != Engine::Cores, "the function is not the AICPU's");
        asks_for_batch_mode(config);
        check_plain(args ? &args->base : nullptr);
        launch(kernel, blocks, stream, args->base.args, args->base.size);
    });
}

EXPORT int rtsBinaryUnload(void *binary) {
    return call(__func__, releasing(binary), "", [&] { unload(binary); });
}
