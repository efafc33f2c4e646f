// Violations and leaks: what CANN would let pass, or answer with a hang or a crash.
#include "rig.h"

static void releases_under_a_launch() {
    Rig rig;
    OK(rig.launch_cores(CoreAct::Return));
    for (int pending = 1; pending; usleep(200)) OK(aclrtStreamQuery(rig.core_stream, &pending));
    OK(wait(rig.cpu_stream));
    fetch<u64>(&rig.device_board->cores[5].done);
    fetch<u64>(rig.result);
    OK(aclrtFree(rig.result));
    OK(rtsBinaryUnload(rig.descriptors[0]));
    OK(aclrtDestroyStream(rig.core_stream));
    rig.blocks.pop_back();
    rig.descriptors.clear();
    OK(aclrtCreateStream(&rig.core_stream));
    rig.close();
}

static void sync_base(bool installs, u64 error) {
    Rig rig;
    rig.board.installs_sync_base = installs;
    rig.board.sync_base += error;
    OK(rig.run_cores(CoreAct::Return));
    rig.close();
}

static void leaks_of_every_kind() {
    Handle handle;
    MapInfo info{0, 0, 5, 0, 0};
    u64 window;
    u32 length = 0x300000;
    OK(aclrtSetDevice(0));
    OK(aclrtMalloc(&handle, 24, 0));
    OK(aclrtCreateStream(&handle));
    OK(aclrtCreateEventExWithFlag(&handle, 8));
    OK(register_cores(toy("cores-0"), &handle));
    OK(load_descriptor(descriptor("a", "b", "AICPUKernel"), &handle));
    OK(halResMap(2, &info, &window, &length));
    OK(aclrtResetDevice(0));
}

static Group conduct_cases{
    {"a query is no wait", "", 97,
     "VIOLATION read-back before;VIOLATION free before;VIOLATION unload before;"
     "VIOLATION destroy of a stream before", releases_under_a_launch},
    {"a device wait or an event covers a launch", "", 0, "", [] {
        Rig rig;
        Handle event;
        OK(rig.launch_cores(CoreAct::Return));
        OK(aclrtSynchronizeDeviceWithTimeout(-1));
        OK(aclrtCreateEventExWithFlag(&event, 8));
        OK(rig.launch_cpu(CpuAct::Log));
        OK(aclrtRecordEvent(event, rig.cpu_stream));
        OK(aclrtSynchronizeEvent(event));
        OK(aclrtDestroyEvent(event));
        rig.close();
    }},
    {"releases in a poisoned context", "", 97,
     "VIOLATION free in a poisoned;VIOLATION destroy of a stream in;VIOLATION unload in", [] {
        Rig rig;
        IS(rig.run_cpu(CpuAct::Fail), 507018);
        IS(aclrtFree(rig.result), 507899);
        IS(aclrtDestroyStream(rig.core_stream), 507899);
        IS(rtDevBinaryUnRegister(rig.cores), 507899);
        rig.recover();
    }},
    {"no sync address", "", 97, "VIOLATION a core wrote COND before", [] { sync_base(false, 0); }},
    {"a wrong sync address", "", 97, "VIOLATION a core installed a wrong", [] {
        sync_base(true, 8);
    }},
    {"a sync address on a5", ON_A5, 97, "VIOLATION a core installed a hardware", [] {
        sync_base(true, 0);
    }},
    {"a needless forced reset", "", 97, "VIOLATION forced reset of device 0", [] {
        OK(aclInit(nullptr));
        OK(aclrtSetDevice(0));
        OK(aclrtResetDeviceForce(0));
        OK(aclFinalize());
    }},
    {"a forced reset after an error", "", 0, "", [] {
        OK(aclInit(nullptr));
        OK(aclrtSetDevice(0));
        IS(aclrtFree(nullptr), 107000);
        OK(aclrtResetDeviceForce(0));
        OK(aclFinalize());
    }},
    {"calls after the last finalise", "", 97,
     "VIOLATION aclrtSetDevice after;VIOLATION aclFinalize after", [] {
        OK(aclInit(nullptr));
        OK(aclFinalizeReference(nullptr));
        IS(aclrtSetDevice(0), 100001);
        IS(aclFinalize(), 100037);
        HOLDS(aclGetRecentErrMsg() && aclrtGetSocName());
        Rig().close();
    }},
    {"leaks at the last reset", ON_A5, 97,
     "LEAK memory of 24 bytes;LEAK stream;LEAK event;LEAK registered binary;"
     "LEAK descriptor binary;LEAK mapping 5", leaks_of_every_kind},
    {"leaks at exit", "", 97, "LEAK device 1 is still set;LEAK ACL has 1", [] {
        OK(aclInit(nullptr));
        OK(aclrtSetDevice(1));
        OK(aclrtSetDevice(1));
        OK(aclrtResetDevice(1));
    }},
    {"poison left at exit", "", 97, "LEAK device 0 is still poisoned", [] {
        Rig rig;
        IS(rig.run_cpu(CpuAct::Fail), 507018);
        OK(aclrtResetDevice(0));
        OK(aclFinalize());
    }},
    {"a failed release excuses only itself",
     "FAKE_CANN_FAIL=aclrtFree:1,aclrtResetDevice:1,aclFinalizeReference:1", 97,
     "LEAK memory of 16 bytes", [] {
        void *excused, *forgotten;
        OK(aclInit(nullptr));
        OK(aclrtSetDevice(0));
        OK(aclrtMalloc(&excused, 8, 0));
        OK(aclrtMalloc(&forgotten, 16, 0));
        IS(aclrtFree(excused), 507899);
        IS(aclrtResetDevice(0), 507899);
        IS(aclFinalizeReference(nullptr), 507000);
    }},
    {"a lost device is no leak", "FAKE_CANN_FAIL=aclrtResetDeviceForce:1", 0, "", [] {
        Rig rig;
        IS(rig.run_cpu(CpuAct::Fail), 507018);
        IS(aclrtResetDeviceForce(0), 507899);
    }},
};
