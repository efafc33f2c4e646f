// Calls that are refused for their arguments.
#include "rig.h"

static void memory_arguments() {
    Rig rig;
    void *pointer;
    char bytes[16] = {}, *block = static_cast<char *>(rig.result);
    IS(aclrtMalloc(&pointer, 0, 0), 107000);
    IS(aclrtMalloc(&pointer, 8, 99), 107000);
    IS(aclrtMalloc(&pointer, ~size_t{0}, 0), 207001);
    IS(aclrtFree(nullptr), 107000);
    IS(aclrtFree(block + 1), 107000);
    OK(aclrtMemcpy(block, 8, bytes, 0, H2D));
    IS(aclrtMemcpy(block, 4, bytes, 8, H2D), 107000);
    IS(aclrtMemcpy(block, 16, bytes, 9, H2D), 107000);
    IS(aclrtMemcpy(bytes, 16, block + 1, 8, D2H), 107000);
    IS(aclrtMemcpy(block, 8, bytes, 8, D2H), 107000);
    IS(aclrtMemcpy(block, 8, rig.device_board, 8, H2D), 107000);
    IS(aclrtMemcpy(block, 8, bytes, 8, 7), 107000);
    rig.close();
}

static void descriptors() {
    Rig rig;
    Handle handle;
    const string good = descriptor("libtoy.so", "toy_entry", "AICPUKernel");
    const string EDITS[][2] = {
        {"\"100\"", "100"}, {"False", "True"}, {"libtoy", "a/libtoy"}, {"AICPUKernel", "Other"},
        {"opInfo", "info"}, {"\"engine\"", "\"more\": \"\", \"engine\""}, {"}}}", "}}"},
        {"}}}", "}}} x"}, {"\"computeCost\": \"100\",", ""}, {"libtoy", string(97, 'x')},
        {"toy_entry", string(200, 'x')}, {"\"engine\"", "\"kernelSo\": \"x\", \"engine\""},
    };
    for (auto &[from, to] : EDITS) {
        string edited = string(good).replace(good.find(from), from.size(), to);
        IS(load_descriptor(edited, &handle), 107000);
    }
    IS(load_descriptor(good, &handle, false, 1), 107000);
    IS(rtsBinaryLoadFromFile("op.json", nullptr, &handle), 107000);
    Option mode{3, {}};
    Options options{&mode, 1};
    OK(rename("op.json", "op.txt"));
    IS(rtsBinaryLoadFromFile("op.txt", &options, &handle), 107000);
    IS(rtsFuncGetByName(rig.descriptors[0], "toy_entry", &handle), 107000);
    rig.close();
}

static void core_images() {
    Rig rig(false);
    Handle handle;
    string good = toy("cores-0"), foreign = good;
    foreign[18] = 3;
    IS(register_cores(good, &handle, 0x41415246), 107000);
    IS(register_cores("", &handle), 107000);
    IS(register_cores(good.substr(0, good.size() / 2), &handle), 507000);
    IS(register_cores(foreign, &handle), 507000);
    IS(register_cores(toy("aicpu"), &handle), 507027);
    IS(register_cores(toy("cores-1"), &handle), 507027);
    IS(register_cores(toy("cores-2"), &handle), 107000);
    IS(aclrtBinaryGetFunctionByEntry(rig.cores, 1, &handle), 107000);
    IS(rtDevBinaryUnRegister(rig.cores), 107017);
    rig.close();
}

template <bool RTS> static void core_launches() {
    Rig rig(RTS);
    IS(rig.launch_cores(CoreAct::Return, 2, 0), 107000);
    IS(rig.launch_cores(CoreAct::Return), 507899);
    OK(aclrtResetDeviceForce(0));
    OK(aclFinalize());
    for (auto [blocks, size] : {std::pair{0, 8}, {3, 8}, {2, 0}, {2, 16}}) {
        Rig again(RTS, nullptr);
        IS(again.launch_cores(CoreAct::Return, blocks, 1, size), 107000);
        again.recover();
    }
}

static void rts_launches() {
    Rig rig;
    char bytes[304] = {};
    CpuKernelArgs args{{bytes, nullptr, nullptr, 304, 0, 240, 208, {}}, {}};
    Options no_attributes{nullptr, 0};
    auto bootstrap = [&](u32 type, const char *op) {
        return rtAicpuKernelLaunchExWithArgs(type, op, 1, &args.base, nullptr, rig.cpu_stream, 0);
    };
    IS(rtsLaunchCpuKernel(rig.entry, 1, rig.cpu_stream, &no_attributes, &args), 107000);
    IS(rtKernelLaunchWithHandleV2(rig.cores, 1, 2, nullptr, 0, rig.core_stream, nullptr), 507027);
    IS(bootstrap(2, "AST_DYN_AICPU"), 107000);
    IS(bootstrap(5, nullptr), 107000);
    args.base.kernel = 304;
    IS(bootstrap(5, "AST_DYN_AICPU"), 107000);
    IS(wait(rig.cpu_stream, 0), 107000);
    rig.recover();
}

static void contexts() {
    Rig rig;
    void *pointer;
    u32 limit;
    elsewhere([&] {
        IS(aclrtMalloc(&pointer, 8, 0), 107002);
        OK(aclrtSetDevice(1));
        IS(aclrtGetStreamResLimit(rig.cpu_stream, 0, &limit), 107003);
        IS(aclrtFree(rig.result), 107000);
        IS(rtDevBinaryUnRegister(rig.cores), 107017);
        OK(aclrtResetDevice(1));
        IS(aclrtMalloc(&pointer, 8, 0), 107002);
    });
    HOLDS(aclGetRecentErrMsg() == nullptr);
    IS(aclrtFree(nullptr), 107000);
    const char *message = aclGetRecentErrMsg();
    HOLDS(has(message, "aclrtFree"));
    HOLDS(aclGetRecentErrMsg() == nullptr && !has(message, "aclrtFree"));
    rig.close();
}

static Group argument_cases{
    {"memory arguments", "", 0, "", memory_arguments},
    {"descriptors", "", 0, "", descriptors},
    {"core images", "", 0, "", core_images},
    {"core launches by RTS", "", 0, "", core_launches<true>},
    {"core launches by ACL", "", 0, "", core_launches<false>},
    {"other RTS launches", "", 0, "", rts_launches},
    {"contexts and messages are per thread", "", 0, "", contexts},
    {"a function dies with its binary", "", 0, "", [] {
        Rig rig;
        OK(rtsBinaryUnload(rig.descriptors[0]));
        IS(rtsBinaryUnload(rig.descriptors[0]), 107017);
        IS(rig.launch_cpu(CpuAct::Log), 107017);
        rig.recover();
    }},
    {"mappings", ON_A5, 0, "", [] {
        Rig rig;
        MapInfo first{}, beyond{0, 0, 36, 0, 0};
        u64 window;
        u32 length = 0x300000, unset = 0;
        IS(halResMap(0, &first, &window, &length), 42);
        IS(halResMap(rig.logical, &beyond, &window, &length), 8);
        IS(halResMap(rig.logical, &first, &window, &unset), 8);
        OK(halResUnmap(rig.logical, &first));
        IS(halResUnmap(rig.logical, &first), 8);
        IS(rig.run_cpu(CpuAct::Peek, rig.board.windows[0]), 507018);
        IS(halResMap(rig.logical, &first, &window, &length), 62);
        rig.recover();
    }},
    {"ACL counts its references", "", 0, "", [] {
        u64 count;
        OK(aclInit(nullptr));
        IS(aclInit(nullptr), 100002);
        OK(aclFinalizeReference(&count));
        IS(count, 1);
        IS(aclInit(nullptr), 100002);
        OK(aclFinalize());
    }},
};
