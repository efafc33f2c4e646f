// The happy paths, and the machine that they find.
#include <dlfcn.h>
#include <glob.h>
#include <regex.h>
#include <signal.h>

#include "rig.h"

static u64 event_time(Handle stream) {
    Handle event;
    u64 micros;
    OK(aclrtCreateEventExWithFlag(&event, 0x8));
    IS(aclrtEventGetTimestamp(event, &micros), 107006);
    OK(aclrtRecordEvent(event, stream));
    OK(aclrtSynchronizeEvent(event));
    OK(aclrtEventGetTimestamp(event, &micros));
    OK(aclrtDestroyEvent(event));
    return micros;
}

static void check_cores(const Board &board, u64 before_us, u64 after_us) {
    const u64 IDS[2][6] = {{3, 1, 31, 32, 27, 28}, {55, 1, 74, 75, 20, 21}};
    u64 cpus = 0;
    for (int i = 0; i < 6; i++) {
        const CoreReport &core = board.cores[i];
        IS(core.id & 0xfff, IDS[board.a5][i]);
        HOLDS(core.id >> 12);
        IS(core.subs, i < 2 ? 1 : 2);
        IS(core.kernel_result, 42);
        u64 micros = core.counter / (board.a5 ? 1000 : 50);
        HOLDS(before_us <= micros && micros <= after_us);
        cpus |= 1 << board.cpus[i];
    }
    IS(cpus, board.a5 ? 0x1f8 : 0xfc);
}

template <bool RTS> static void happy_path() {
    Rig rig(RTS);
    u64 before_us = event_time(rig.cpu_stream);
    int status;
    OK(rig.launch_cores(CoreAct::Serve));
    OK(aclrtStreamQuery(rig.core_stream, &status));
    IS(status, 1);
    IS(fetch<Board>(rig.device_board).cores[0].kernel_result, 0);
    rig.finish_run();
    OK(aclrtStreamQuery(rig.core_stream, &status));
    IS(status, 0);
    check_cores(fetch<Board>(rig.device_board), before_us, event_time(rig.cpu_stream));
    rig.close();
    string calls = read_file("calls");
    HOLDS(has(calls, " blocks=2 stream=2 engine=aicore entry=toy_0_mix_aic -> 0\n"));
    HOLDS(has(calls, "\naclrtMalloc size=160 ") && has(calls, "\naclrtMemcpy kind=h2d size=160 "));
    IS(has(calls, "\nrt"), RTS);
}

static void shape() {
    Rig rig;
    int64_t value;
    u32 limit;
    IS(halGetDeviceInfo(0, 1, 8, &value), 2);
    OK(halGetDeviceInfo(rig.logical, 1, 8, &value));
    IS(value, rig.a5 ? 0x1fe : 0xfc);
    OK(rig.run_cpu(CpuAct::Mask, 0, 0));
    IS(fetch<u64>(rig.result), rig.a5 ? 0x1f8 : 0xfc);
    OK(halGetDeviceInfo(rig.logical, 4, 3, &value));
    IS(value, rig.a5 ? 36 : 25);
    OK(aclrtGetDeviceInfo(0, 102, &value));
    IS(value, 2);
    OK(aclrtGetStreamResLimit(rig.core_stream, 1, &limit));
    IS(limit, 4);
    IS(rig.run_cpu(CpuAct::Mask, 0, rig.logical), 507018);
    rig.recover();
}

static void registers_between_launches() {
    Rig rig;
    OK(rig.launch_cores(CoreAct::Serve));
    rig.finish_run();
    OK(rig.run_cpu(CpuAct::Peek, rig.board.windows[1] + (rig.a5 ? 0x5108 : 0x4C8)));
    IS(fetch<u64>(rig.result), FINISHED);
    OK(rig.run_cores(CoreAct::Return));
    IS(fetch<Board>(rig.device_board).cores[1].first_command, rig.a5 ? GO : 0);
    rig.close();
}

static void fast_path() {
    Rig rig;
    OK(rig.launch_cores(CoreAct::Serve));
    u64 window = rig.board.windows[1], *result = &rig.device_board->cores[1].kernel_result;
    OK(rig.run_cpu(CpuAct::Poke, window + 0xA0, GO));
    usleep(20000);
    IS(fetch<u64>(result), 0);
    OK(rig.run_cpu(CpuAct::Poke, window + 0x18, 0xE));
    while (fetch<u64>(result) != 42) usleep(100);
    rig.finish_run();
    rig.close();
}

static void disabled_cluster() {
    Rig rig;
    u64 bitmap[2], window[2];
    int size = 16;
    OK(halGetDeviceInfoByBuff(rig.logical, 4, 8, bitmap, &size));
    IS(bitmap[0], 0x1fffffb);
    u32 untranslated[2] = {3, 0}, pmu[2] = {3, u32(rig.logical)};
    IS(halMemCtl(0, untranslated, 8, window, nullptr), 42);
    OK(halMemCtl(0, pmu, 8, window, nullptr));
    OK(rig.run_cpu(CpuAct::Poke, window[0] + (8 << 20) + 0x200, 7));
    OK(rig.run_cpu(CpuAct::Peek, rig.board.windows[1] + 0x200));
    IS(fetch<u64>(rig.result), 0);
    IS(rig.run_cpu(CpuAct::Peek, rig.board.windows[2]), 507018);
    rig.recover();
}

static void memory() {
    Rig rig;
    int skewed = 0;
    for (void *block : rig.blocks) {
        IS(bits(block) % 64, 0);
        skewed += bits(block) % 1024 != 0;
    }
    HOLDS(skewed > 2);
    const u64 size = u64{3} << 29;
    char *large, *second;
    OK(aclrtMalloc(reinterpret_cast<void **>(&large), size, 0));
    HOLDS(fetch<u64>(large) != 0 && fetch<u64>(large + size - 8) != 0);
    string sent(200003, 0), back = sent;
    for (char &byte : sent) byte = rand();
    second = large + (1 << 20) + 6;
    OK(aclrtMemcpy(large + 1, size, sent.data(), sent.size(), H2D));
    OK(aclrtMemcpy(second, size, large + 1, sent.size(), D2D));
    OK(aclrtMemcpy(back.data(), back.size(), second, back.size(), D2H));
    HOLDS(sent == back);
    OK(rig.run_cpu(CpuAct::Peek, bits(large + size - 4)));
    OK(aclrtFree(large));
    IS(rig.run_cpu(CpuAct::Peek, bits(large + size - 4)), 507018);
    rig.recover();
}

static string log_matching(const string &pattern) {
    glob_t found;
    OK(glob(pattern.c_str(), 0, nullptr, &found));
    return read_file(found.gl_pathv[0]);
}

static void device_log() {
    Rig rig;
    OK(rig.run_cpu(CpuAct::Log));
    string lines = log_matching("debug/device-2/device-" + std::to_string(getpid()) + "_*.log");
    regex_t line;
    OK(regcomp(&line, R"(^\[ERROR\] AICPU\([0-9]+,aicpu_scheduler\):[0-9]{4}(-[0-9]{2}){3})"
                      R"((:[0-9]{2}){2}(\.[0-9]{3}){2} \[toy.cpp:1\]info is )", REG_EXTENDED));
    OK(regexec(&line, lines.c_str(), 0, nullptr, 0));
    bool verbose = getenv("ASCEND_GLOBAL_LOG_LEVEL");
    IS(has(lines, "info is on"), verbose);
    IS(has(lines, "a detail"), verbose);
    rig.close();
}

static Group machine_cases{
    {"a2a3 by RTS", "", 0, "", happy_path<true>},
    {"a2a3 by ACL", "", 0, "", happy_path<false>},
    {"a5 by RTS", ON_A5, 0, "", happy_path<true>},
    {"a5 by ACL", ON_A5, 0, "", happy_path<false>},
    {"from the ACL-only home", "LD_LIBRARY_PATH=../acl-only/lib64", 0, "", happy_path<false>},
    {"a2a3's shape", "", 0, "", shape},
    {"a5's shape", ON_A5, 0, "", shape},
    {"a2a3 clears only the command", "", 0, "", registers_between_launches},
    {"a5 clears no register", ON_A5, 0, "", registers_between_launches},
    {"a closed fast path hides the command", "", 0, "", fast_path},
    {"the disabled cluster faults", "", 0, "", disabled_cluster},
    {"memory is garbage, skewed, and gone when freed", "", 0, "", memory},
    {"the device logs errors", "", 0, "", device_log},
    {"the device logs details", "ASCEND_GLOBAL_LOG_LEVEL=1", 0, "", device_log},
    {"the host logs", "", 0, "", [] {
        IS(CheckLogLevel(33, 2), 0);
        OK(dlog_setlevel(-1, 2, 0));
        DlogRecord(33, 2, "%s", "hello");
        HOLDS(has(log_matching("debug/plog/plog-*.log"), "[WARNING] APP("));
    }},
    {"the host cannot touch device memory", "", -SIGSEGV, "", [] {
        Rig rig;
        *static_cast<volatile char *>(rig.result) = 1;
    }},
    {"a device outlives the thread that opened it", "", 0, "", [] {
        elsewhere([] { OK(aclrtSetDevice(0)); });
        Rig rig;
        OK(aclrtResetDevice(0));
        OK(rig.run_cores(CoreAct::Return));
        rig.close();
    }},
    {"a busy device ends with a killed host", "", -SIGKILL, "", [] {
        Rig rig;
        OK(rig.launch_cores(CoreAct::Serve));
        raise(SIGKILL);
    }},
    {"the kernel folder is private", "", 0, "", [] {
        Rig rig;
        OK(rig.run_cpu(CpuAct::Files));
        HOLDS(access("/usr/lib64/aicpu_kernels/1", F_OK) != 0);
        rig.close();
    }},
    {"the first bootstrap stays", "", 0, "", [] {
        Rig rig;
        OK(rig.bootstrap("bootstrap-2"));
        IS(fetch<u64>(static_cast<u64 *>(rig.blocks.back()) + 17), 1);
        rig.close();
    }},
    {"each library has only its own functions", "", 0, "", [] {
        const char *libraries[] = {"libacl_rt.so", "libruntime.so", "libascend_hal.so",
                                   "libunified_dlog.so"};
        const char *symbols[] = {"aclInit", "rtsFuncGetByName", "halMemCtl", "DlogRecord"};
        for (int i = 0; i < 16; i++) {
            void *library = dlopen(libraries[i / 4], RTLD_NOW);
            IS(dlsym(library, symbols[i % 4]) != nullptr, i / 4 == i % 4);
        }
    }},
    {"a SoC by name", "FAKE_CANN_SOC=Ascend310P3 FAKE_CANN_CLUSTERS=24", 0, "", [] {
        int64_t clusters;
        OK(strcmp(aclrtGetSocName(), "Ascend310P3"));
        OK(aclrtGetDeviceInfo(1, 102, &clusters));
        IS(clusters, 24);
    }},
    {"a core returns with its fast path open", "", 97, "VIOLATION a core returned before", [] {
        Rig rig;
        OK(rig.launch_cores(CoreAct::ServeAndReturn));
        rig.finish_run();
        rig.close();
    }},
    {"no device", "FAKE_CANN_DEVICES=0", 0, "", [] {
        u32 count;
        IS(aclrtGetDeviceCount(&count), 207004);
        IS(aclrtSetDevice(0), 207004);
    }},
    {"a busy device", "FAKE_CANN_BUSY=1", 0, "", [] {
        IS(aclrtSetDevice(1), 507033);
        IS(aclrtSetDevice(2), 107001);
        OK(aclrtSetDevice(0));
        OK(aclrtResetDevice(0));
    }},
};
