// CANN as a user declares it, apart from the stand-in's own declarations.
#pragma once
#include <stddef.h>

#include "toy.h"

using Handle = void *;

struct Option { u32 id, value[4]; };
struct Options { Option *items; size_t count; };
struct Binary { u32 magic, version; const void *data; u64 length; };
struct CoreArgs { void *args, *inputs; u32 size, rest[5]; };
struct AicpuArgs { void *args, *inputs, *kernels; u32 size, counts, library, kernel, rest[2]; };
struct CpuKernelArgs { AicpuArgs base; u64 rest[3]; };
struct TaskConfig { uint8_t qos, part, mode, rest[13]; };
struct MapInfo { u32 process, type, id, flag, reserved; };

extern "C" {
int aclInit(const char *), aclFinalize(), aclFinalizeReference(u64 *);
const char *aclGetRecentErrMsg(), *aclrtGetSocName();
int aclrtGetDeviceCount(u32 *), aclrtGetDeviceInfo(u32, int, int64_t *);
int aclrtGetLogicDevIdByUserDevId(int, int *);
int aclrtSetDevice(int), aclrtResetDevice(int), aclrtResetDeviceForce(int);
int aclrtCreateStream(Handle *), aclrtDestroyStream(Handle), aclrtStreamQuery(Handle, int *);
int aclrtSynchronizeStreamWithTimeout(Handle, int), aclrtSynchronizeDeviceWithTimeout(int);
int aclrtSetOpExecuteTimeOutV2(u64, u64 *), aclrtGetStreamResLimit(Handle, int, u32 *);
int aclrtMalloc(void **, size_t, int), aclrtFree(void *), aclrtGetHardwareSyncAddr(u64 *);
int aclrtMemcpy(void *, size_t, const void *, size_t, int);
int aclrtCreateEventExWithFlag(Handle *, u32), aclrtRecordEvent(Handle, Handle);
int aclrtSynchronizeEvent(Handle), aclrtEventGetTimestamp(Handle, u64 *), aclrtDestroyEvent(Handle);
int aclrtBinaryLoadFromFile(const char *, Options *, Handle *), aclrtBinaryUnLoad(Handle);
int aclrtBinaryLoadFromData(const void *, size_t, Options *, Handle *);
int aclrtBinaryGetFunction(Handle, const char *, Handle *);
int aclrtBinaryGetFunctionByEntry(Handle, u64, Handle *);
int aclrtLaunchKernelWithHostArgs(Handle, u32, Handle, Options *, void *, size_t, void *, size_t);

int rtRegisterAllKernel(const Binary *, Handle *), rtDevBinaryUnRegister(Handle);
int rtKernelLaunchWithHandleV2(Handle, u64, u32, CoreArgs *, void *, Handle, TaskConfig *);
int rtAicpuKernelLaunchExWithArgs(u32, const char *, u32, AicpuArgs *, void *, Handle, u32);
int rtsBinaryLoadFromFile(const char *, Options *, Handle *), rtsBinaryUnload(Handle);
int rtsFuncGetByName(Handle, const char *, Handle *);
int rtsLaunchCpuKernel(Handle, u32, Handle, Options *, CpuKernelArgs *);

int halGetDeviceInfo(u32, int, int, int64_t *);
int halGetDeviceInfoByBuff(u32, int, int, void *, int *);
int halMemCtl(int, void *, size_t, void *, size_t *);
int halResMap(u32, MapInfo *, u64 *, u32 *), halResUnmap(u32, MapInfo *);

void DlogRecord(int, int, const char *, ...);
int CheckLogLevel(int, int), dlog_setlevel(int, int, int);
}
