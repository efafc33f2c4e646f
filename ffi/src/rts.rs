//! RTS, the runtime beneath ACL. It shares ACL's device ids, streams and error numbers.

use std::ffi::{c_char, c_uint, c_void};

use crate::table::table;

table! {
    /// The functions of `libruntime.so`.
    pub struct Rts in ["libruntime.so"];
    required {
        fn rtRegisterAllKernel(bin: *const rtDevBinary_t, hdl: *mut *mut c_void) -> rtError_t;
        fn rtDevBinaryUnRegister(hdl: *mut c_void) -> rtError_t;
        fn rtKernelLaunchWithHandleV2(
            hdl: *mut c_void,
            tilingKey: u64,
            numBlocks: u32,
            argsInfo: *mut rtArgsEx_t,
            smDesc: *mut rtSmDesc_t,
            stm: rtStream_t,
            cfgInfo: *const rtTaskCfgInfo_t,
        ) -> rtError_t;
        fn rtAicpuKernelLaunchExWithArgs(
            kernelType: u32,
            opName: *const c_char,
            numBlocks: u32,
            argsInfo: *const rtAicpuArgsEx_t,
            smDesc: *mut rtSmDesc_t,
            stm: rtStream_t,
            flags: u32,
        ) -> rtError_t;
        fn rtsBinaryLoadFromFile(
            binPath: *const c_char,
            optionalCfg: *const rtLoadBinaryConfig_t,
            handle: *mut rtBinHandle,
        ) -> rtError_t;
        fn rtsFuncGetByName(
            binHandle: rtBinHandle,
            kernelName: *const c_char,
            funcHandle: *mut rtFuncHandle,
        ) -> rtError_t;
        fn rtsLaunchCpuKernel(
            funcHandle: rtFuncHandle,
            numBlocks: u32,
            stm: rtStream_t,
            cfg: *const rtKernelLaunchCfg_t,
            argsInfo: *mut rtCpuKernelArgs_t,
        ) -> rtError_t;
        fn rtsBinaryUnload(binHandle: rtBinHandle) -> rtError_t;
    }
    optional {}
}

pub type rtStream_t = *mut c_void;
pub type rtBinHandle = *mut c_void;
pub type rtFuncHandle = *mut c_void;

pub type rtError_t = i32;
pub const RT_ERROR_NONE: rtError_t = 0;

pub const RT_DEV_BINARY_MAGIC_ELF: u32 = 0x4355_4245;
pub const RT_DEV_BINARY_MAGIC_ELF_AIVEC: u32 = 0x4141_5246;
pub const RT_DEV_BINARY_MAGIC_ELF_AICUBE: u32 = 0x4149_4343;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct rtDevBinary_t {
    pub magic: u32,
    pub version: u32,
    pub data: *const c_void,
    pub length: u64,
}

pub type rtKernelType_t = c_uint;
pub const KERNEL_TYPE_AICPU: rtKernelType_t = 2;
pub const KERNEL_TYPE_AICPU_CUSTOM: rtKernelType_t = 4;
pub const KERNEL_TYPE_AICPU_KFC: rtKernelType_t = 5;

pub const RT_KERNEL_DEFAULT: u32 = 0;

/// Opaque here, since CANN ignores it: pass null.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct rtSmDesc_t([u8; 0]);

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct rtHostInputInfo_t {
    pub addrOffset: u32,
    pub dataOffset: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct rtArgsEx_t {
    pub args: *mut c_void,
    pub hostInputInfoPtr: *mut rtHostInputInfo_t,
    pub argsSize: u32,
    pub tilingAddrOffset: u32,
    pub tilingDataOffset: u32,
    pub hostInputInfoNum: u16,
    pub hasTiling: u8,
    pub isNoNeedH2DCopy: u8,
    pub reserved: [u8; 4],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct rtAicpuArgsEx_t {
    pub args: *mut c_void,
    pub hostInputInfoPtr: *mut rtHostInputInfo_t,
    pub kernelOffsetInfoPtr: *mut rtHostInputInfo_t,
    pub argsSize: u32,
    pub hostInputInfoNum: u16,
    pub kernelOffsetInfoNum: u16,
    pub soNameAddrOffset: u32,
    pub kernelNameAddrOffset: u32,
    pub isNoNeedH2DCopy: bool,
    pub timeout: u16,
    pub reserved: u8,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct rtCpuKernelArgs_t {
    pub baseArgs: rtAicpuArgsEx_t,
    pub cpuParamHeadOffset: usize,
    pub rsv: [u32; 4],
}

pub const RT_SCHEM_MODE_NORMAL: u8 = 0;
pub const RT_SCHEM_MODE_BATCH: u8 = 1;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct rtTaskCfgInfo_t {
    pub qos: u8,
    pub partId: u8,
    pub schemMode: u8,
    pub d2dCrossFlag: bool,
    pub blockDimOffset: u32,
    pub dumpflag: u8,
    pub neverTimeout: u8,
    /// A spare byte up to CANN 9.0.
    pub enableProfiling: u8,
    pub rev: u8,
    pub localMemorySize: u32,
}

pub type rtLaunchKernelAttrId = c_uint;
pub const RT_LAUNCH_KERNEL_ATTR_SCHEM_MODE: rtLaunchKernelAttrId = 1;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct rtLaunchKernelAttr_t {
    pub id: rtLaunchKernelAttrId,
    /// A union in C. The scheduling mode is its first byte.
    pub value: [u32; 4],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct rtKernelLaunchCfg_t {
    pub attrs: *mut rtLaunchKernelAttr_t,
    pub numAttrs: usize,
}

pub type rtLoadBinaryOption = c_uint;
pub const RT_LOAD_BINARY_OPT_LAZY_LOAD: rtLoadBinaryOption = 1;
pub const RT_LOAD_BINARY_OPT_MAGIC: rtLoadBinaryOption = 2;
pub const RT_LOAD_BINARY_OPT_CPU_KERNEL_MODE: rtLoadBinaryOption = 3;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct rtLoadBinaryOption_t {
    pub optionId: rtLoadBinaryOption,
    /// A union in C. Every option's value is its first word.
    pub value: [u32; 4],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct rtLoadBinaryConfig_t {
    pub options: *mut rtLoadBinaryOption_t,
    pub numOpt: usize,
}
