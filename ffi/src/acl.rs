//! ACL, the public runtime API. It takes user device ids.

use std::ffi::{c_char, c_int, c_uint, c_void};

use crate::table::table;

table! {
    /// The functions of `libacl_rt.so`, which older releases call `libascendcl.so`.
    pub struct Acl in ["libacl_rt.so", "libascendcl.so"];
    required {
        fn aclInit(configPath: *const c_char) -> aclError;
        fn aclFinalize() -> aclError;
        fn aclGetRecentErrMsg() -> *const c_char;
        fn aclrtGetSocName() -> *const c_char;
        fn aclrtGetDeviceCount(count: *mut u32) -> aclError;
        fn aclrtGetDeviceInfo(deviceId: u32, attr: aclrtDevAttr, value: *mut i64) -> aclError;
        fn aclrtSetDevice(deviceId: i32) -> aclError;
        fn aclrtResetDevice(deviceId: i32) -> aclError;
        fn aclrtResetDeviceForce(deviceId: i32) -> aclError;
        fn aclrtCreateStream(stream: *mut aclrtStream) -> aclError;
        fn aclrtDestroyStream(stream: aclrtStream) -> aclError;
        fn aclrtStreamQuery(stream: aclrtStream, status: *mut aclrtStreamStatus) -> aclError;
        fn aclrtSynchronizeStreamWithTimeout(stream: aclrtStream, timeout: i32) -> aclError;
        fn aclrtSynchronizeDeviceWithTimeout(timeout: i32) -> aclError;
        fn aclrtSetOpExecuteTimeOutV2(timeout: u64, actualTimeout: *mut u64) -> aclError;
        fn aclrtGetStreamResLimit(
            stream: aclrtStream,
            r#type: aclrtDevResLimitType,
            value: *mut u32,
        ) -> aclError;
        fn aclrtGetLogicDevIdByUserDevId(userDevid: i32, logicDevId: *mut i32) -> aclError;
        fn aclrtMalloc(
            devPtr: *mut *mut c_void,
            size: usize,
            policy: aclrtMemMallocPolicy,
        ) -> aclError;
        fn aclrtFree(devPtr: *mut c_void) -> aclError;
        fn aclrtMemset(devPtr: *mut c_void, maxCount: usize, value: i32, count: usize) -> aclError;
        fn aclrtMemcpy(
            dst: *mut c_void,
            destMax: usize,
            src: *const c_void,
            count: usize,
            kind: aclrtMemcpyKind,
        ) -> aclError;
        fn aclrtGetHardwareSyncAddr(addr: *mut *mut c_void) -> aclError;
        fn aclrtCreateEventExWithFlag(event: *mut aclrtEvent, flag: u32) -> aclError;
        fn aclrtRecordEvent(event: aclrtEvent, stream: aclrtStream) -> aclError;
        fn aclrtSynchronizeEvent(event: aclrtEvent) -> aclError;
        fn aclrtEventGetTimestamp(event: aclrtEvent, timestamp: *mut u64) -> aclError;
        fn aclrtDestroyEvent(event: aclrtEvent) -> aclError;
    }
    optional {
        fn aclFinalizeReference(refCount: *mut u64) -> aclError;
        fn aclrtBinaryLoadFromFile(
            binPath: *const c_char,
            options: *mut aclrtBinaryLoadOptions,
            binHandle: *mut aclrtBinHandle,
        ) -> aclError;
        fn aclrtBinaryLoadFromData(
            data: *const c_void,
            length: usize,
            options: *const aclrtBinaryLoadOptions,
            binHandle: *mut aclrtBinHandle,
        ) -> aclError;
        fn aclrtBinaryGetFunction(
            binHandle: aclrtBinHandle,
            kernelName: *const c_char,
            funcHandle: *mut aclrtFuncHandle,
        ) -> aclError;
        fn aclrtBinaryGetFunctionByEntry(
            binHandle: aclrtBinHandle,
            funcEntry: u64,
            funcHandle: *mut aclrtFuncHandle,
        ) -> aclError;
        fn aclrtBinaryUnLoad(binHandle: aclrtBinHandle) -> aclError;
        fn aclrtLaunchKernelWithHostArgs(
            funcHandle: aclrtFuncHandle,
            numBlocks: u32,
            stream: aclrtStream,
            cfg: *mut aclrtLaunchKernelCfg,
            hostArgs: *mut c_void,
            argsSize: usize,
            placeHolderArray: *mut aclrtPlaceHolderInfo,
            placeHolderNum: usize,
        ) -> aclError;
    }
}

pub type aclrtStream = *mut c_void;
pub type aclrtEvent = *mut c_void;
pub type aclrtBinHandle = *mut c_void;
pub type aclrtFuncHandle = *mut c_void;

pub type aclError = c_int;
pub const ACL_SUCCESS: aclError = 0;
pub const ACL_ERROR_INVALID_PARAM: aclError = 100000;
pub const ACL_ERROR_REPEAT_INITIALIZE: aclError = 100002;
pub const ACL_ERROR_REPEAT_FINALIZE: aclError = 100037;
pub const ACL_ERROR_RT_PARAM_INVALID: aclError = 107000;
pub const ACL_ERROR_RT_INVALID_DEVICEID: aclError = 107001;
pub const ACL_ERROR_RT_CONTEXT_NULL: aclError = 107002;
pub const ACL_ERROR_RT_STREAM_CONTEXT: aclError = 107003;
pub const ACL_ERROR_RT_INVALID_HANDLE: aclError = 107017;
pub const ACL_ERROR_RT_DEVICE_TASK_ABORT: aclError = 107022;
pub const ACL_ERROR_BAD_ALLOC: aclError = 200000;
pub const ACL_ERROR_RT_FEATURE_NOT_SUPPORT: aclError = 207000;
pub const ACL_ERROR_RT_MEMORY_ALLOCATION: aclError = 207001;
pub const ACL_ERROR_RT_NO_DEVICE: aclError = 207004;
pub const ACL_ERROR_INTERNAL_ERROR: aclError = 500000;
pub const ACL_ERROR_RT_INTERNAL_ERROR: aclError = 507000;
pub const ACL_ERROR_RT_STREAM_NOT_COMPLETE: aclError = 507004;
pub const ACL_ERROR_RT_CONTEXT_RELEASE_ERROR: aclError = 507007;
pub const ACL_ERROR_RT_AICORE_TIMEOUT: aclError = 507014;
pub const ACL_ERROR_RT_AICORE_EXCEPTION: aclError = 507015;
pub const ACL_ERROR_RT_AICPU_TIMEOUT: aclError = 507017;
pub const ACL_ERROR_RT_AICPU_EXCEPTION: aclError = 507018;
pub const ACL_ERROR_RT_KERNEL_LOOKUP: aclError = 507027;
pub const ACL_ERROR_RT_DEV_SETUP_ERROR: aclError = 507033;
pub const ACL_ERROR_RT_VECTOR_CORE_TIMEOUT: aclError = 507034;
pub const ACL_ERROR_RT_VECTOR_CORE_EXCEPTION: aclError = 507035;
pub const ACL_ERROR_RT_STREAM_SYNC_TIMEOUT: aclError = 507046;
pub const ACL_ERROR_RT_DRV_INTERNAL_ERROR: aclError = 507899;
pub const ACL_ERROR_RT_SOCKET_CLOSE: aclError = 507901;

pub type aclrtDevAttr = c_uint;
pub const ACL_DEV_ATTR_AICPU_CORE_NUM: aclrtDevAttr = 1;
pub const ACL_DEV_ATTR_AICORE_CORE_NUM: aclrtDevAttr = 101;
pub const ACL_DEV_ATTR_CUBE_CORE_NUM: aclrtDevAttr = 102;
pub const ACL_DEV_ATTR_VECTOR_CORE_NUM: aclrtDevAttr = 201;
pub const ACL_DEV_ATTR_TOTAL_GLOBAL_MEM_SIZE: aclrtDevAttr = 301;
pub const ACL_DEV_ATTR_IS_VIRTUAL: aclrtDevAttr = 501;
pub const ACL_DEV_ATTR_NPU_ARCH: aclrtDevAttr = 601;

pub type aclrtStreamStatus = c_uint;
pub const ACL_STREAM_STATUS_COMPLETE: aclrtStreamStatus = 0;
pub const ACL_STREAM_STATUS_NOT_READY: aclrtStreamStatus = 1;

pub type aclrtDevResLimitType = c_uint;
pub const ACL_RT_DEV_RES_CUBE_CORE: aclrtDevResLimitType = 0;
pub const ACL_RT_DEV_RES_VECTOR_CORE: aclrtDevResLimitType = 1;

pub type aclrtMemMallocPolicy = c_uint;
pub const ACL_MEM_MALLOC_HUGE_FIRST: aclrtMemMallocPolicy = 0;
pub const ACL_MEM_MALLOC_HUGE_ONLY: aclrtMemMallocPolicy = 1;
pub const ACL_MEM_MALLOC_NORMAL_ONLY: aclrtMemMallocPolicy = 2;

pub type aclrtMemcpyKind = c_uint;
pub const ACL_MEMCPY_HOST_TO_HOST: aclrtMemcpyKind = 0;
pub const ACL_MEMCPY_HOST_TO_DEVICE: aclrtMemcpyKind = 1;
pub const ACL_MEMCPY_DEVICE_TO_HOST: aclrtMemcpyKind = 2;
pub const ACL_MEMCPY_DEVICE_TO_DEVICE: aclrtMemcpyKind = 3;

pub const ACL_EVENT_TIME_LINE: u32 = 0x8;

pub const ACL_RT_BINARY_MAGIC_ELF_AICORE: u32 = 0x4355_4245;
pub const ACL_RT_BINARY_MAGIC_ELF_VECTOR_CORE: u32 = 0x4141_5246;
pub const ACL_RT_BINARY_MAGIC_ELF_CUBE_CORE: u32 = 0x4149_4343;

pub type aclrtBinaryLoadOptionType = c_uint;
pub const ACL_RT_BINARY_LOAD_OPT_LAZY_LOAD: aclrtBinaryLoadOptionType = 1;
pub const ACL_RT_BINARY_LOAD_OPT_MAGIC: aclrtBinaryLoadOptionType = 2;
pub const ACL_RT_BINARY_LOAD_OPT_CPU_KERNEL_MODE: aclrtBinaryLoadOptionType = 3;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct aclrtBinaryLoadOption {
    pub r#type: aclrtBinaryLoadOptionType,
    /// A union in C. Every option's value is its first word.
    pub value: [u32; 4],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct aclrtBinaryLoadOptions {
    pub options: *mut aclrtBinaryLoadOption,
    pub numOpt: usize,
}

pub type aclrtLaunchKernelAttrId = c_uint;
pub const ACL_RT_LAUNCH_KERNEL_ATTR_SCHEM_MODE: aclrtLaunchKernelAttrId = 1;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct aclrtLaunchKernelAttr {
    pub id: aclrtLaunchKernelAttrId,
    /// A union in C. The scheduling mode is its first byte.
    pub value: [u32; 4],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct aclrtLaunchKernelCfg {
    pub attrs: *mut aclrtLaunchKernelAttr,
    pub numAttrs: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct aclrtPlaceHolderInfo {
    pub addrOffset: u32,
    pub dataOffset: u32,
}
