// Faults of the device, and failures and hangs on request.
#include <signal.h>

#include "rig.h"

template <CpuAct ACT, int CODE> static void cpu_fault() {
    Rig rig;
    if (ACT == CpuAct::Hang) rig.limit_ops(20000);
    IS(rig.run_cpu(ACT, 0, 99), CODE);
    if (ACT == CpuAct::Abort) IS(fetch<u64>(rig.result), 99);
    rig.recover();
}

template <CoreAct ACT, int CODE> static void core_fault() {
    Rig rig;
    // Cubes that return must have the time to do so.
    if (ACT == CoreAct::HangVector) rig.limit_ops(1000000);
    if (ACT == CoreAct::Serve) rig.limit_ops(20000);
    IS(rig.run_cores(ACT), CODE);
    IS(fetch<Board>(rig.device_board).act, ACT);
    rig.recover();
}

static void missing_kernel(const char *library, const char *symbol) {
    Rig rig;
    rig.entry = rig.function(descriptor(library, symbol, "AICPUKernel"));
    IS(rig.run_cpu(CpuAct::Log), 507018);
    rig.recover();
}

static void await_hang() {
    while (!has(read_file("calls"), "HANG ")) usleep(200);
}

static Group fault_cases{
    {"an entry fails", "", 0, "", cpu_fault<CpuAct::Fail, 507018>},
    {"an entry aborts", "", 0, "", cpu_fault<CpuAct::Abort, 507018>},
    {"an entry overflows its stack", "", 0, "", cpu_fault<CpuAct::Overflow, 507018>},
    {"an entry hangs", "", 0, "", cpu_fault<CpuAct::Hang, 507017>},
    {"a cube crashes", "", 0, "", core_fault<CoreAct::CrashCube, 507015>},
    {"a vector crashes", "", 0, "", core_fault<CoreAct::CrashVector, 507035>},
    {"every core hangs", "", 0, "", core_fault<CoreAct::Serve, 507014>},
    {"the vectors hang", "", 0, "", core_fault<CoreAct::HangVector, 507034>},
    {"a missing library", "", 0, "", [] { missing_kernel("libnone.so", "toy_entry"); }},
    {"a missing symbol", "", 0, "", [] { missing_kernel("libtoy.so", "none"); }},
    {"a bootstrap that lacks an export", "", 0, "", [] {
        Rig rig(true, nullptr);
        IS(rig.bootstrap("bootstrap-2"), 507018);
        HOLDS(has(aclGetRecentErrMsg(), "StaticTileFwkBackendKernelServer"));
        rig.recover();
    }},
    {"a core image that does not load", "", 0, "", [] {
        Rig rig;
        OK(register_cores(toy("cores-3"), &rig.cores));
        IS(rig.launch_cores(CoreAct::Return), 207001);
        rig.recover();
    }},
    {"more blocks than CPUs", "", 0, "", [] {
        Rig rig;
        OK(rig.launch_cpu(CpuAct::Log, 0, 0, 7));
        IS(wait(rig.cpu_stream), 507000);
        rig.recover();
    }},
    {"a5 wants its cores first", ON_A5, 0, "", [] {
        Rig rig;
        IS(rig.launch_resident(), 207001);
        rig.recover();
    }},
    {"one stream deadlocks", "", 0, "", [] {
        Rig rig;
        rig.core_stream = rig.cpu_stream;
        OK(rig.launch_cores(CoreAct::Serve));
        OK(rig.launch_resident());
        IS(wait(rig.cpu_stream, 100), 507046);
        IS(fetch<Board>(rig.device_board).arrived, 0);
        IS(aclrtSynchronizeDeviceWithTimeout(1), 507046);
        rig.recover();
    }},
    {"a fault poisons before any wait, and outlasts a plain reset", "", 0, "", [] {
        Rig rig;
        void *pointer;
        OK(rig.launch_cpu(CpuAct::Fail));
        while (aclrtMalloc(&pointer, 8, 0) == 0) usleep(200);
        OK(aclrtResetDevice(0));
        OK(aclrtSetDevice(0));
        rig.recover();
    }},
    {"a device that is killed", "", 0, "", [] {
        Rig rig;
        OK(rig.launch_cores(CoreAct::Serve));
        string calls = read_file("calls");
        OK(kill(std::stoi(calls.substr(calls.find(" pid=") + 5)), SIGKILL));
        IS(wait(rig.core_stream), 507901);
        rig.recover();
    }},
    {"injected failures", "FAKE_CANN_FAIL=aclrtGetSocName:1,aclrtSetDevice:2:7", 0, "", [] {
        HOLDS(aclrtGetSocName() == nullptr && aclrtGetSocName() != nullptr);
        OK(aclrtSetDevice(0));
        IS(aclrtSetDevice(0), 7);
        OK(aclrtResetDevice(0));
        HOLDS(has(read_file("calls"), "\naclrtSetDevice device=0 injected -> 7\n"));
    }},
    {"an injected query poisons", "FAKE_CANN_FAIL=aclrtStreamQuery:1", 0, "", [] {
        Rig rig;
        int status;
        IS(aclrtStreamQuery(rig.cpu_stream, &status), 507899);
        rig.recover();
    }},
    {"a forced reset ends a hang", "FAKE_CANN_HANG=aclrtFree:1", 0, "", [] {
        Rig rig;
        auto hung = [&] {
            OK(aclrtSetDevice(0));
            IS(aclrtFree(rig.result), 107022);
        };
        pthread_t thread = on_thread(hung);
        await_hang();
        OK(aclrtResetDeviceForce(0));
        OK(pthread_join(thread, nullptr));
        OK(aclFinalize());
    }},
    {"a hang does not hold up the exit", "FAKE_CANN_HANG=aclrtSetDevice:1", 0, "", [] {
        static auto hung = [] { _exit(aclrtSetDevice(0) + 1); };
        OK(aclInit(nullptr));
        on_thread(hung);
        await_hang();
    }},
    {"an unknown name to fail", "FAKE_CANN_FAIL=aclrtMaloc:1", 96, "", [] {}},
    {"an unknown name to hang", "FAKE_CANN_HANG=aclInit:1,rtMalloc:1", 96, "", [] {}},
    {"a failure with no ordinal", "FAKE_CANN_FAIL=aclInit", 96, "", [] {}},
    {"too many clusters", "FAKE_CANN_CLUSTERS=25", 96, "", [] {}},
};
