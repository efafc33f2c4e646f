//! Where a workload runs.

use anyhow::Result;
use simpler::{Callable, Platform};

use super::Options;
use crate::builtin::Workload;
use crate::cli::Usage;

/// A platform, with the workload's code for it.
pub(super) struct Target {
    pub(super) platform: Platform,
    pub(super) callable: Callable,
    /// What `--platform auto` chose, and why.
    pub(super) notice: Option<String>,
}

impl Target {
    fn on(platform: Platform, workload: &Workload) -> Result<Self> {
        Ok(Self {
            platform,
            callable: workload.callable(platform)?,
            notice: None,
        })
    }

    /// The NPU that the flags name, if it is there and `workload` can run on it.
    pub(super) fn npu(device: u32, workload: &Workload) -> Result<Self> {
        let platform = Platform::detect(device)?;
        let notice = Some(format!("running on NPU {device}, platform {platform}"));
        Ok(Self {
            notice,
            ..Self::on(platform, workload)?
        })
    }

    /// The simulator, for want of an NPU.
    pub(super) fn instead_of_npu(cause: anyhow::Error, workload: &Workload) -> Result<Self> {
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
            ..Self::on(Platform::A2a3Sim, workload)?
        })
    }

    /// A platform or a device that is named never falls back.
    pub(super) fn choose(options: &Options) -> Result<Self> {
        let (workload, is_for_simulator) = (options.workload, options.sim_clusters.is_some());
        match (options.platform.named(), options.device) {
            (Some(platform), _) if is_for_simulator && !platform.is_simulated() => Err(Usage(
                format!("--sim-clusters is for the simulator, not for {platform}"),
            )
            .into()),
            (Some(platform), _) => Self::on(platform, workload),
            (None, _) if is_for_simulator => Self::on(Platform::A2a3Sim, workload),
            (None, Some(device)) => Self::npu(device, workload),
            (None, None) => {
                Self::npu(0, workload).or_else(|cause| Self::instead_of_npu(cause, workload))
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
