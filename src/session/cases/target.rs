//! Where a case runs.

use anyhow::Result;

use crate::case::Case;
use crate::observer::Observer;
use crate::{Callable, CompileError, Platform, Runtime};

/// A platform, with a case's code for it.
pub(crate) struct Target {
    pub(super) platform: Platform,
    pub(super) callable: Callable,
    /// What `--platform auto` chose, and why.
    pub(crate) notice: Option<String>,
}

impl Target {
    pub(crate) fn on(
        platform: Platform,
        case: &Case,
        runtime: Runtime,
        observer: &dyn Observer,
    ) -> Result<Self> {
        Ok(Self {
            platform,
            callable: observer.stage("compiling", |_| case.callable(platform, runtime))?,
            notice: None,
        })
    }

    /// NPU `device`, if it is there and the case can run on it.
    pub(crate) fn npu(
        device: u32,
        case: &Case,
        runtime: Runtime,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let platform = Platform::detect(device)?;
        Ok(Self {
            notice: Some(format!("running on NPU {device}, platform {platform}")),
            ..Self::on(platform, case, runtime, observer)?
        })
    }

    /// The simulator, since `cause` rules out the NPU.
    pub(crate) fn instead_of_npu(
        cause: anyhow::Error,
        case: &Case,
        runtime: Runtime,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let is_in_source = matches!(cause.downcast_ref(), Some(CompileError::Failed { .. }));
        if is_in_source || !cfg!(feature = "sim") {
            return Err(cause);
        }
        let cause = match has_cann() {
            true => cause.to_string(),
            false => "CANN was not found; see `simpler doctor`".to_owned(),
        };
        Ok(Self {
            notice: Some(format!("running on the simulator, since {cause}")),
            ..Self::on(Platform::A2a3Sim, case, runtime, observer)?
        })
    }

    /// As [`Platform::choose`], but the simulator also stands in for an NPU that the case cannot use.
    pub(crate) fn choose(
        device: Option<u32>,
        case: &Case,
        runtime: Runtime,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        match Self::npu(device.unwrap_or(0), case, runtime, observer) {
            Err(cause) if device.is_none() => Self::instead_of_npu(cause, case, runtime, observer),
            Err(cause) if cfg!(feature = "sim") && !has_cann() => {
                observer.note("--device names an NPU; to simulate it, add --platform a2a3sim");
                Err(cause)
            }
            target => target,
        }
    }
}

fn has_cann() -> bool {
    #[cfg(feature = "onboard")]
    return simpler_onboard::survey::has_cann();
    // So that the notice names the feature.
    #[cfg(not(feature = "onboard"))]
    true
}
