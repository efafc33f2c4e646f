//! Where a workload runs.

use anyhow::Result;
use simpler::{Callable, CompileError, Platform};

use super::{Options, progress};
use crate::cli::{Usage, tell};
use crate::runnable::Runnable;

/// A platform, with the workload's code for it.
pub(super) struct Target {
    pub(super) platform: Platform,
    pub(super) callable: Callable,
    /// What `--platform auto` chose, and why.
    pub(super) notice: Option<String>,
}

impl Target {
    fn on(platform: Platform, what: &dyn Runnable, options: &Options) -> Result<Self> {
        Ok(Self {
            platform,
            callable: progress::show("compiling", |_| what.callable(platform, options.runtime()))?,
            notice: None,
        })
    }

    /// The NPU that the flags name, if it is there and the workload can run on it.
    pub(super) fn npu(device: u32, what: &dyn Runnable, options: &Options) -> Result<Self> {
        let platform = Platform::detect(device)?;
        let notice = Some(format!("running on NPU {device}, platform {platform}"));
        Ok(Self {
            notice,
            ..Self::on(platform, what, options)?
        })
    }

    /// The simulator, for want of an NPU.
    pub(super) fn instead_of_npu(
        cause: anyhow::Error,
        what: &dyn Runnable,
        options: &Options,
    ) -> Result<Self> {
        let is_in_source = matches!(cause.downcast_ref(), Some(CompileError::Failed { .. }));
        if is_in_source || !cfg!(feature = "sim") {
            return Err(cause);
        }
        let notice = Some(match has_cann() {
            true => format!("running on the simulator, since {cause}"),
            false => "running on the simulator, since CANN was not found; see `simpler doctor`"
                .to_owned(),
        });
        Ok(Self {
            notice,
            ..Self::on(Platform::A2a3Sim, what, options)?
        })
    }

    /// Neither a platform nor a device that is named falls back.
    pub(super) fn choose(what: &dyn Runnable, options: &Options) -> Result<Self> {
        let flag = options.simulator_flag();
        let is_for_simulator = flag.is_some();
        let may_fall_back = options.device.is_none();
        let device = options.devices()[0];
        match (options.platform.named(), may_fall_back) {
            (Some(platform), _) if is_for_simulator && !platform.is_simulated() => {
                Err(Usage(format!(
                    "{} is for the simulator, not for {platform}",
                    flag.unwrap_or_default()
                ))
                .into())
            }
            (Some(platform), _) => Self::on(platform, what, options),
            (None, _) if is_for_simulator => Ok(Self {
                notice: flag.map(|flag| format!("running on the simulator, since {flag} is given")),
                ..Self::on(Platform::A2a3Sim, what, options)?
            }),
            (None, false) => Self::npu(device, what, options).inspect_err(|_| {
                if cfg!(feature = "sim") && !has_cann() {
                    tell(
                        "note",
                        "--device names an NPU; to simulate it, add --platform a2a3sim",
                    );
                }
            }),
            (None, true) => Self::npu(device, what, options)
                .or_else(|cause| Self::instead_of_npu(cause, what, options)),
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
