//! The names of CANN's error numbers, and the first thing to check for each.

use simpler_cann_sys::{acl, hal};

/// An error number's name, and advice on what to check.
pub(crate) type Meaning = (&'static str, &'static str);

macro_rules! meanings {
    ($code:expr, $module:ident, $otherwise:expr; $($($name:ident),+ => $advice:expr;)+) => {
        match $code {
            $($($module::$name => (stringify!($name), $advice),)+)+
            _ => ("a number that simpler does not know", $otherwise),
        }
    };
}

/// What a result of ACL or RTS means.
pub fn of_runtime(code: acl::aclError) -> Meaning {
    meanings! { code, acl, "CANN's host log, under debug/plog";
        ACL_ERROR_INVALID_PARAM => "CANN's host log, under debug/plog, for the argument";
        ACL_ERROR_BAD_ALLOC => "this machine's free memory";
        ACL_ERROR_INTERNAL_ERROR => "that CANN's set_env.sh was sourced and the driver is loaded, with `npu-smi info`; CANN's host log, under debug/plog, has the cause";
        ACL_ERROR_RT_PARAM_INVALID => "that the images were built with this CANN's compiler, and CANN's host log for the argument or the missing entry";
        ACL_ERROR_RT_INVALID_DEVICEID => "--device against ASCEND_RT_VISIBLE_DEVICES";
        ACL_ERROR_RT_CONTEXT_NULL, ACL_ERROR_RT_STREAM_CONTEXT, ACL_ERROR_RT_INVALID_HANDLE => "whether other code in this process has reset the device or finalised ACL";
        ACL_ERROR_RT_DEVICE_TASK_ABORT, ACL_ERROR_RT_DRV_INTERNAL_ERROR, ACL_ERROR_RT_CONTEXT_RELEASE_ERROR => "the first error on this device, of which this is as a rule an echo";
        ACL_ERROR_RT_FEATURE_NOT_SUPPORT => "the SoC, and the versions of CANN and the driver";
        ACL_ERROR_RT_MEMORY_ALLOCATION => "the device's free memory, with `npu-smi info`";
        ACL_ERROR_RT_NO_DEVICE => "the driver, and that ASCEND_RT_VISIBLE_DEVICES lists ids in rising order without spaces";
        ACL_ERROR_RT_INTERNAL_ERROR => "the device log; the core image may be malformed, or the AICPU pool misread";
        ACL_ERROR_RT_AICORE_TIMEOUT, ACL_ERROR_RT_VECTOR_CORE_TIMEOUT, ACL_ERROR_RT_AICPU_TIMEOUT => "whether the run is just long; SIMPLER_OP_EXECUTE_TIMEOUT_US bounds the whole of it";
        ACL_ERROR_RT_AICORE_EXCEPTION, ACL_ERROR_RT_VECTOR_CORE_EXCEPTION => "the kernels' addressing; PrintCoreInfo in CANN's log gives the program counter, and --log-level info each kernel's addresses";
        ACL_ERROR_RT_AICPU_EXCEPTION, ACL_ERROR_RT_SOCKET_CLOSE => "the device log, which scripts/onboard-run.sh collects: the AICPU program failed, crashed or never loaded, as with a driver before 25.2.0";
        ACL_ERROR_RT_KERNEL_LOOKUP => "the core image; build it again with scripts/build-images.sh";
        ACL_ERROR_RT_DEV_SETUP_ERROR => "whether the device is busy or unhealthy, with `npu-smi info`, and your right to use it";
        ACL_ERROR_RT_STREAM_SYNC_TIMEOUT => "the device log for a hang; SIMPLER_STREAM_SYNC_TIMEOUT_MS bounds the wait";
    }
}

/// What a result of the HAL means.
pub(crate) fn of_driver(code: hal::drvError_t) -> Meaning {
    meanings! { code, hal, "the driver's log, with `dmesg`";
        DRV_ERROR_INVALID_DEVICE, DRV_ERROR_PROCESS_EXIT => "ASCEND_RT_VISIBLE_DEVICES, and which devices a container was given";
        DRV_ERROR_INVALID_VALUE, DRV_ERROR_PARA_ERROR, DRV_ERROR_IOCRL_FAIL => "that the driver's version goes with CANN's, and with `npu-smi info` that no other process holds this NPU";
        DRV_ERROR_BUSY => "with `npu-smi info` for another process that holds this NPU's registers, and that the NPU is not split into virtual ones";
        DRV_ERROR_OPER_NOT_PERMITTED => "your right to use the device";
        DRV_ERROR_NO_PROCESS => "for an earlier fault on this device, with `npu-smi info`";
        DRV_ERROR_NOT_SUPPORT => "that this is a whole NPU, and not a virtual part of one";
    }
}

/// Whether a result says that the context is broken, not just that a request was refused.
pub(crate) fn is_sticky(code: acl::aclError) -> bool {
    code >= acl::ACL_ERROR_RT_INTERNAL_ERROR || code == acl::ACL_ERROR_RT_DEVICE_TASK_ABORT
}
