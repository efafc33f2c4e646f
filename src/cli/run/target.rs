//! Where a workload runs.

use anyhow::Result;
use simpler::{Callable, Platform};

use super::Options;
use crate::cli::Usage;

/// A platform, with the workload's code for it.
pub(super) struct Target {
    pub(super) platform: Platform,
    pub(super) callable: Callable,
    /// What `--platform auto` chose, and why.
    pub(super) notice: Option<String>,
}

impl Target {
    fn on(platform: Platform, options: &Options) -> Result<Self> {
        Ok(Self {
            platform,
            callable: options.workload.callable(platform, options.runtime)?,
            notice: None,
        })
    }

    /// The NPU that the flags name, if it is there and the workload can run on it.
    pub(super) fn npu(device: u32, options: &Options) -> Result<Self> {
        let platform = Platform::detect(device)?;
        let notice = Some(format!("running on NPU {device}, platform {platform}"));
        Ok(Self {
            notice,
            ..Self::on(platform, options)?
        })
    }

    /// The simulator, for want of an NPU.
    pub(super) fn instead_of_npu(cause: anyhow::Error, options: &Options) -> Result<Self> {
        if !cfg!(feature = "sim") {
            return Err(cause);
        }
        let notice = Some(match has_cann() {
            true => format!("running on the simulator, since {cause}"),
            false => "running on the simulator, since CANN was not found; see `simpler doctor`"
                .to_owned(),
        });
        Ok(Self {
            notice,
            ..Self::on(Platform::A2a3Sim, options)?
        })
    }

    /// A platform or a device that is named never falls back.
    pub(super) fn choose(options: &Options) -> Result<Self> {
        let flag = options.simulator_flag();
        let is_for_simulator = flag.is_some();
        match (options.platform.named(), options.device) {
            (Some(platform), _) if is_for_simulator && !platform.is_simulated() => {
                Err(Usage(format!(
                    "{} is for the simulator, not for {platform}",
                    flag.unwrap_or_default()
                ))
                .into())
            }
            (Some(platform), _) => Self::on(platform, options),
            (None, _) if is_for_simulator => Self::on(Platform::A2a3Sim, options),
            (None, Some(device)) => Self::npu(device, options),
            (None, None) => {
                Self::npu(0, options).or_else(|cause| Self::instead_of_npu(cause, options))
            }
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
