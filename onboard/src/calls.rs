//! Calls into CANN, as `Result`s.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use simpler_cann_sys::acl::{self, Acl, aclError};
use simpler_cann_sys::hal::{self, Hal};
use simpler_cann_sys::{Cann, LoadError};
use simpler_host::{Error, Result, lock};

use crate::codes;
use crate::pmu_channel::PmuChannel;

/// The libraries, which are looked for once in a process.
pub(crate) fn cann() -> Result<&'static Cann, &'static LoadError> {
    static CANN: LazyLock<Result<Cann, LoadError>> = LazyLock::new(Cann::load);
    CANN.as_ref()
}

/// What is known of one opening of a device, on any thread.
#[derive(Debug, Default)]
pub(crate) struct Health {
    poison: OnceLock<String>,
    /// Set once this process has had the device.
    pub(crate) was_bound: AtomicBool,
    /// Set once it has been given up on. A thread that wakes from a hang must not go on.
    pub(crate) is_closed: AtomicBool,
}

impl Health {
    pub(crate) fn poison(&self) -> Option<&String> {
        self.poison.get()
    }

    pub(crate) fn set_poison(&self, cause: &impl ToString) {
        self.poison.get_or_init(|| cause.to_string());
    }
}

/// CANN's functions, for one opening of a device.
#[derive(Clone, Debug)]
pub(crate) struct Api {
    pub(crate) cann: &'static Cann,
    pub(crate) health: Arc<Health>,
    /// The same under whichever health, so that it can be stopped after a reset.
    pub(crate) pmu_channel: Arc<PmuChannel>,
    /// The latest call, under whichever health, to name one that hangs.
    latest: Arc<Mutex<&'static str>>,
}

impl Api {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            cann: cann().map_err(Error::unavailable)?,
            health: Arc::default(),
            pmu_channel: Arc::default(),
            latest: Arc::default(),
        })
    }

    /// For work that must go on whatever became of this opening.
    pub(crate) fn with_fresh_health(&self) -> Self {
        Self {
            health: Arc::default(),
            ..self.clone()
        }
    }

    pub(crate) fn latest_call(&self) -> &'static str {
        *lock(&self.latest)
    }

    /// Notes that `name` is about to be called, unless it must not be.
    pub(crate) fn begin(&self, name: &'static str) -> Result<()> {
        if self.health.is_closed.load(Ordering::Acquire) {
            return Err(Error::device(format_args!(
                "{name} was not called: the device is closed"
            )));
        }
        *lock(&self.latest) = name;
        Ok(())
    }

    /// Calls a function of ACL or RTS.
    pub(crate) fn call(
        &self,
        name: &'static str,
        call: impl FnOnce(&Acl) -> aclError,
    ) -> Result<()> {
        self.begin(name)?;
        let code = call(&self.cann.acl);
        if code == acl::ACL_SUCCESS {
            return Ok(());
        }
        // SAFETY: the message is this thread's, and is copied before its next call.
        let message = unsafe { text((self.cann.acl.aclGetRecentErrMsg)()) };
        let (code_name, advice) = codes::of_runtime(code);
        let error = Error::driver(name, code.into(), code_name, advice, message);
        if codes::is_sticky(code) {
            self.health.set_poison(&error);
        }
        Err(error)
    }

    /// Calls a launch or a wait, any failure of which poisons the device.
    pub(crate) fn call_vital(
        &self,
        name: &'static str,
        call: impl FnOnce(&Acl) -> aclError,
    ) -> Result<()> {
        self.call(name, call)
            .inspect_err(|error| self.health.set_poison(error))
    }

    /// Calls a function that answers through a pointer.
    pub(crate) fn get<T: Default>(
        &self,
        name: &'static str,
        call: impl FnOnce(&Acl, &mut T) -> aclError,
    ) -> Result<T> {
        let mut value = T::default();
        self.call(name, |acl| call(acl, &mut value)).map(|()| value)
    }

    /// Calls a function of the HAL.
    pub(crate) fn call_hal(
        &self,
        name: &'static str,
        call: impl FnOnce() -> hal::drvError_t,
    ) -> Result<()> {
        self.begin(name)?;
        match call() {
            hal::DRV_ERROR_NONE => Ok(()),
            code => {
                let (code_name, advice) = codes::of_driver(code);
                Err(Error::driver(name, code.into(), code_name, advice, None))
            }
        }
    }

    pub(crate) fn hal(&self) -> Result<&'static Hal> {
        self.cann.hal.as_ref().map_err(Error::unavailable)
    }

    /// Gives something back, for a `Drop`. On a poisoned device the reset will do that.
    pub(crate) fn release(&self, release: impl FnOnce() -> Result<()>) {
        if self.health.poison().is_none()
            && let Err(error) = release()
        {
            log::warn!("cannot release a resource: {error}");
        }
    }

    /// The name of this machine's SoC.
    pub(crate) fn soc_name(&self) -> Result<String> {
        self.begin("aclrtGetSocName")?;
        // SAFETY: it gives null or a C string.
        unsafe { text((self.cann.acl.aclrtGetSocName)()) }.ok_or_else(|| {
            Error::unavailable("aclrtGetSocName gave no name; check the driver with `npu-smi info`")
        })
    }

    pub(crate) fn device_count(&self) -> Result<u32> {
        // SAFETY: the pointer is to a local.
        self.get("aclrtGetDeviceCount", |acl, count| unsafe {
            (acl.aclrtGetDeviceCount)(count)
        })
    }

    pub(crate) fn attribute(&self, device: u32, attribute: acl::aclrtDevAttr) -> Result<i64> {
        // SAFETY: the pointer is to a local.
        self.get("aclrtGetDeviceInfo", |acl, value| unsafe {
            (acl.aclrtGetDeviceInfo)(device, attribute, value)
        })
    }

    /// The id by which the HAL knows the device with user id `device`.
    pub(crate) fn logical_id(&self, device: i32) -> Result<u32> {
        // SAFETY: the pointer is to a local.
        let id: i32 = self.get("aclrtGetLogicDevIdByUserDevId", |acl, id| unsafe {
            (acl.aclrtGetLogicDevIdByUserDevId)(device, id)
        })?;
        Ok(id.cast_unsigned())
    }

    /// The id that a device has in every container.
    pub(crate) fn physical_id(&self, logical_id: u32) -> Result<u32> {
        const NAME: &str = "drvDeviceGetPhyIdByIndex";
        let hal = self.hal()?;
        let query = needed(hal.drvDeviceGetPhyIdByIndex, NAME, &hal.path)?;
        let mut id = 0;
        // SAFETY: the pointer is to a local.
        self.call_hal(NAME, || unsafe { query(logical_id, &mut id) })?;
        Ok(id)
    }
}

/// An optional function that this platform turns out to need.
pub(crate) fn needed<F>(
    function: Option<F>,
    name: &'static str,
    library: &std::path::Path,
) -> Result<F> {
    let missing = || LoadError::MissingSymbols {
        path: library.to_owned(),
        symbols: vec![name],
    };
    function.ok_or_else(|| Error::unavailable(missing()))
}

/// A C string on one line, unless it is null or blank.
///
/// # Safety
/// `start` is null or a C string.
unsafe fn text(start: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    let text = (!start.is_null())
        .then(|| unsafe { CStr::from_ptr(start) })?
        .to_string_lossy();
    Some(text.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
}
