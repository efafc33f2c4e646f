//! HAL, the driver's API. It takes logical device ids, and has error numbers of its own.

use std::ffi::{c_int, c_uint, c_ulong, c_ulonglong, c_void};

use crate::table::table;

table! {
    /// The functions of `libascend_hal.so`.
    pub struct Hal in ["libascend_hal.so"];
    required {
        fn halGetDeviceInfo(
            devId: u32,
            moduleType: i32,
            infoType: i32,
            value: *mut i64,
        ) -> drvError_t;
    }
    optional {
        fn halGetDeviceInfoByBuff(
            devId: u32,
            moduleType: i32,
            infoType: i32,
            buf: *mut c_void,
            size: *mut i32,
        ) -> drvError_t;
        fn halMemCtl(
            r#type: c_int,
            param_value: *mut c_void,
            param_value_size: usize,
            out_value: *mut c_void,
            out_size_ret: *mut usize,
        ) -> drvError_t;
        fn halResMap(
            devId: c_uint,
            res_info: *mut res_map_info,
            va: *mut c_ulong,
            len: *mut c_uint,
        ) -> drvError_t;
        fn halResUnmap(devId: c_uint, res_info: *mut res_map_info) -> drvError_t;
        fn drvDeviceGetPhyIdByIndex(devIndex: u32, phyId: *mut u32) -> drvError_t;
        fn prof_drv_start(
            device_id: c_uint,
            channel_id: c_uint,
            start_para: *mut prof_start_para_t,
        ) -> c_int;
        fn prof_stop(device_id: c_uint, channel_id: c_uint) -> c_int;
    }
}

pub type drvError_t = c_uint;
pub const DRV_ERROR_NONE: drvError_t = 0;
pub const DRV_ERROR_INVALID_DEVICE: drvError_t = 2;
pub const DRV_ERROR_INVALID_VALUE: drvError_t = 3;
pub const DRV_ERROR_PARA_ERROR: drvError_t = 8;
pub const DRV_ERROR_BUSY: drvError_t = 13;
pub const DRV_ERROR_IOCRL_FAIL: drvError_t = 17;
pub const DRV_ERROR_PROCESS_EXIT: drvError_t = 42;
pub const DRV_ERROR_OPER_NOT_PERMITTED: drvError_t = 46;
pub const DRV_ERROR_NO_PROCESS: drvError_t = 62;
pub const DRV_ERROR_NOT_SUPPORT: drvError_t = 0xfffe;

pub const MODULE_TYPE_SYSTEM: i32 = 0;
pub const MODULE_TYPE_AICPU: i32 = 1;
pub const MODULE_TYPE_AICORE: i32 = 4;
pub const MODULE_TYPE_VECTOR_CORE: i32 = 7;

pub const INFO_TYPE_CORE_NUM: i32 = 3;
pub const INFO_TYPE_OS_SCHED: i32 = 5;
pub const INFO_TYPE_OCCUPY: i32 = 8;
pub const INFO_TYPE_PF_OCCUPY: i32 = 21;
pub const INFO_TYPE_DIE_NUM: i32 = 41;
pub const INFO_TYPE_CPU_TOPO: i32 = 60;

pub const CTRL_TYPE_ADDR_MAP: c_int = 0;

pub const ADDR_MAP_TYPE_REG_AIC_CTRL: c_uint = 2;
pub const ADDR_MAP_TYPE_REG_AIC_PMU_CTRL: c_uint = 3;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct AddrMapInPara {
    pub addr_type: c_uint,
    pub devid: c_uint,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct AddrMapOutPara {
    pub ptr: c_ulonglong,
    pub len: c_ulonglong,
}

pub type processType_t = c_uint;
pub const PROCESS_CP1: processType_t = 0;

pub type res_map_type = c_uint;
pub const RES_AICORE: res_map_type = 0;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct res_map_info {
    pub target_proc_type: processType_t,
    pub res_type: res_map_type,
    pub res_id: c_uint,
    pub flag: c_uint,
    pub rsv: [c_uint; 1],
}

pub const CHANNEL_FFTS_PROFILE_BUFFER_TASK: c_uint = 53;

pub type PROF_CHANNEL_TYPE = c_uint;
pub const PROF_TS_TYPE: PROF_CHANNEL_TYPE = 0;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct prof_start_para_t {
    pub channel_type: PROF_CHANNEL_TYPE,
    pub sample_period: c_uint,
    pub real_time: c_uint,
    pub user_data: *mut c_void,
    pub user_data_size: c_uint,
}
