// A device brought up by the documented sequence, for the cases to use and misuse.
#pragma once
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "cann.h"

using std::string;

#define IS(value, expected) check(u64(value), u64(expected), #value, __FILE__, __LINE__)
#define OK(value) IS(value, 0)
#define HOLDS(condition) IS(bool(condition), true)

inline void check(u64 value, u64 expected, const char *what, const char *file, int line) {
    if (value == expected) return;
    const char *message = aclGetRecentErrMsg();
    fprintf(stderr, "%s:%d: %s is %ld, not %ld (%s)\n", file, line, what, value, expected,
            message ? message : "no message");
    _exit(1);
}

constexpr u32 MAGIC = 0x43554245;
constexpr int H2D = 1, D2H = 2, D2D = 3;
inline string toys;

inline string read_file(const string &path) {
    string whole;
    char part[4096];
    int file = open(path.c_str(), O_RDONLY);
    for (ssize_t size; (size = read(file, part, sizeof part)) > 0;) whole.append(part, size);
    close(file);
    return whole;
}

inline string toy(const char *name) { return read_file(toys + "/" + name + ".so"); }
inline bool has(const string &text, const string &part) { return text.find(part) != string::npos; }
inline u64 bits(const void *pointer) { return reinterpret_cast<u64>(pointer); }

inline string descriptor(const string &library, const string &symbol, const string &kind) {
    return R"({"op": {"opInfo": {"functionName": ")" + symbol + R"(", "kernelSo": ")" + library +
           R"(", "opKernelLib": ")" + kind + R"(", "engine": "DNN_VM_AICPU", "computeCost": "100",
           "flagAsync": "False", "flagPartial": "False", "userDefined": "False"}}})";
}

inline int load_descriptor(const string &json, Handle *binary, bool rts = true, u32 mode = 0) {
    FILE *file = fopen("op.json", "w");
    fputs(json.c_str(), file);
    fclose(file);
    Option option{3, {mode}};
    Options options{&option, 1};
    return (rts ? rtsBinaryLoadFromFile : aclrtBinaryLoadFromFile)("op.json", &options, binary);
}

inline int register_cores(const string &image, Handle *handle, u32 magic = MAGIC) {
    Binary binary{magic, 0, image.data(), image.size()};
    return rtRegisterAllKernel(&binary, handle);
}

inline int wait(Handle stream, int ms = 20000) {
    return aclrtSynchronizeStreamWithTimeout(stream, ms);
}

template <class Value> Value fetch(const void *address) {
    Value value;
    OK(aclrtMemcpy(&value, sizeof value, address, sizeof value, D2H));
    return value;
}

template <class Body> pthread_t on_thread(Body &body) {
    pthread_t thread;
    auto run = [](void *erased) -> void * { return (*static_cast<Body *>(erased))(), nullptr; };
    OK(pthread_create(&thread, nullptr, run, &body));
    return thread;
}

template <class Body> void elsewhere(Body body) { pthread_join(on_thread(body), nullptr); }

struct Rig {
    bool rts, a5 = has(aclrtGetSocName(), "950");
    int logical;
    Handle cpu_stream, core_stream, entry, cores, core_function;
    std::vector<Handle> descriptors;
    std::vector<void *> blocks;
    Board board{}, *device_board;
    void *result;

    explicit Rig(bool rts = true, const char *bootstrap_name = "bootstrap-1") : rts(rts) {
        OK(aclInit(nullptr));
        OK(aclrtSetDevice(0));
        OK(aclrtGetLogicDevIdByUserDevId(0, &logical));
        OK(aclrtCreateStream(&cpu_stream));
        OK(aclrtCreateStream(&core_stream));
        if (bootstrap_name) OK(bootstrap(bootstrap_name));
        entry = function(descriptor("libtoy.so", "toy_entry", "AICPUKernel"));
        load_cores();
        map_registers();
        bool arm = toy("aicpu")[18] == char(183);
        const char *returns_42 =
            arm ? "\x40\x05\x80\x52\xc0\x03\x5f\xd6" : "\xb8\x2a\0\0\0\xc3\0\0";
        board.kernel = bits(upload(returns_42, 8));
        device_board = static_cast<Board *>(upload(&board, sizeof board));
        result = upload(&board, 8);
    }

    void *upload(const void *bytes, size_t size) {
        OK(aclrtMalloc(&blocks.emplace_back(), size, 0));
        OK(aclrtMemcpy(blocks.back(), size, bytes, size, H2D));
        return blocks.back();
    }

    Handle function(const string &json) {
        Handle found;
        OK(load_descriptor(json, &descriptors.emplace_back(), rts));
        OK((rts ? rtsFuncGetByName : aclrtBinaryGetFunction)(descriptors.back(), "op", &found));
        return found;
    }

    // Leaves its block last in `blocks`.
    int bootstrap(const char *name) {
        string first = toy(name), second = toy("aicpu");
        const char *library = "libaicpu_extend_kernels.so", *symbol = "DynTileFwkKernelServerInit";
        u64 block[20] = {}, args[38] = {};
        block[12] = bits(upload(first.data(), block[13] = first.size()));
        block[14] = logical;
        block[15] = bits(upload(second.data(), block[16] = second.size()));
        args[5] = bits(upload(block, sizeof block));
        strcpy(reinterpret_cast<char *>(args) + 208, symbol);
        strcpy(reinterpret_cast<char *>(args) + 240, library);
        AicpuArgs all{args, nullptr, nullptr, 304, 0, 240, 208, {}};
        if (rts) OK(rtAicpuKernelLaunchExWithArgs(5, "AST_DYN_AICPU", 1, &all, 0, cpu_stream, 0));
        else OK(launch(function(descriptor(library, symbol, "KFCKernel")), 1, args, 304));
        return wait(cpu_stream);
    }

    void load_cores() {
        string image = toy("cores-0");
        if (rts) return OK(register_cores(image, &cores));
        OK(aclrtBinaryLoadFromData(image.data(), image.size(), nullptr, &cores));
        OK(aclrtBinaryGetFunctionByEntry(cores, 0, &core_function));
    }

    void map_registers() {
        board.a5 = a5;
        board.installs_sync_base = !a5;
        IS(aclrtGetHardwareSyncAddr(&board.sync_base), a5 ? 207000 : 0);
        u32 query[2] = {2, u32(logical)}, length = 0x300000;
        u64 all[2], window;
        IS(halMemCtl(0, query, 8, all, nullptr), a5 ? 0xfffe : 0);
        for (u32 cluster = 0; cluster < (a5 ? 36 : 25); cluster++) {
            MapInfo info{0, 0, cluster, 0, 0};
            if (a5) OK(halResMap(logical, &info, &window, &length));
            else window = all[0] + cluster * (8 << 20);
            u32 die = 54 * (cluster / 18), local = cluster % 18;
            u32 vector = a5 ? die + 18 + 2 * local : 25 + 2 * cluster;
            board.windows[a5 ? die + local : cluster] = window;
            board.windows[vector] = window + (1 << 20);
            board.windows[vector + 1] = window + (2 << 20);
        }
    }

    int launch(Handle function, u32 count, void *args, u32 size) {
        CpuKernelArgs all{{args, nullptr, nullptr, size, 0, 0, 0, {}}, {}};
        if (rts) return rtsLaunchCpuKernel(function, count, cpu_stream, nullptr, &all);
        return aclrtLaunchKernelWithHostArgs(function, count, cpu_stream, 0, args, size, 0, 0);
    }

    int launch_cpu(CpuAct act, u64 address = 0, u32 value = 0, u32 count = 1) {
        CpuArgs args{act, value, address, bits(result)};
        int code = launch(entry, count, &args, sizeof args);
        // The launch has its own copy, or else the entry sees this.
        *static_cast<volatile CpuAct *>(&args.act) = CpuAct::Fail;
        return code;
    }

    int run_cpu(CpuAct act, u64 address = 0, u32 value = 0) {
        OK(launch_cpu(act, address, value));
        return wait(cpu_stream);
    }

    int launch_cores(CoreAct act, u32 count = 2, uint8_t mode = 1, u32 size = 8) {
        board.act = act;
        OK(aclrtMemcpy(device_board, sizeof board, &board, sizeof board, H2D));
        Board *args[2] = {device_board};
        CoreArgs all{args, nullptr, size, {}};
        TaskConfig config{0, 0, mode, {}};
        if (rts) return rtKernelLaunchWithHandleV2(cores, 0, count, &all, 0, core_stream, &config);
        Option batch{1, {mode}};
        Options attributes{&batch, 1};
        return aclrtLaunchKernelWithHostArgs(core_function, count, core_stream, &attributes, args,
                                             size, nullptr, 0);
    }

    int run_cores(CoreAct act) {
        OK(launch_cores(act));
        return wait(core_stream);
    }

    int launch_resident() { return launch_cpu(CpuAct::Serve, bits(device_board), 0, 6); }

    void finish_run() {
        OK(launch_resident());
        OK(wait(cpu_stream));
        OK(wait(core_stream));
    }

    void limit_ops(u64 micros) {
        u64 actual;
        OK(aclrtSetOpExecuteTimeOutV2(micros, &actual));
        IS(actual, micros);
    }

    void close() {
        OK(aclrtDestroyStream(cpu_stream));
        OK(aclrtDestroyStream(core_stream));
        for (Handle binary : descriptors) OK((rts ? rtsBinaryUnload : aclrtBinaryUnLoad)(binary));
        OK((rts ? rtDevBinaryUnRegister : aclrtBinaryUnLoad)(cores));
        for (void *block : blocks) OK(aclrtFree(block));
        for (MapInfo info{}; a5 && info.id < 36; info.id++) OK(halResUnmap(logical, &info));
        OK(aclrtResetDevice(0));
        OK(aclFinalizeReference(nullptr));
    }

    // Checks that the context is poisoned, and that a forced reset cures it.
    void recover() {
        void *probe;
        IS(aclrtMalloc(&probe, 64, 0), 507899);
        IS(aclrtCreateStream(&probe), 507899);
        OK(aclrtResetDeviceForce(0));
        IS(aclrtResetDevice(0), 507007);
        OK(aclrtSetDevice(0));
        IS(aclrtDestroyStream(cpu_stream), 107017);
        OK(aclrtMalloc(&probe, 64, 0));
        OK(aclrtFree(probe));
        OK(aclrtResetDevice(0));
        OK(aclFinalize());
    }
};

// Each case runs in a process and a folder of its own.
struct Case {
    const char *name;
    const char *environment;  // NAME=value, with spaces between
    int status;               // the exit status, or minus the signal
    const char *evidence;     // how each VIOLATION or LEAK line starts, with ';' between
    void (*run)();
};

inline std::vector<Case> cases;

struct Group {
    Group(std::initializer_list<Case> more) { cases.insert(cases.end(), more); }
};

constexpr const char *ON_A5 = "FAKE_CANN_SOC=a5";
