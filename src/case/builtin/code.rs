//! A built-in workload's code, for a platform.

use anyhow::{Result, ensure};

use super::Workload;
use crate::{Callable, Platform, Runtime};

/// The images that a run on an NPU needs.
#[cfg(feature = "onboard")]
pub(in crate::case) fn images() -> Result<simpler_onboard::Images> {
    // Without CANN there can be no images, so that is the error to give.
    simpler_onboard::survey::require_cann()?;
    Ok(simpler_onboard::Images::find()?)
}

impl Workload {
    #[cfg_attr(not(feature = "onboard"), expect(unused_variables))]
    pub(crate) fn callable(&self, platform: Platform, runtime: Runtime) -> Result<Callable> {
        let name = self.program.name;
        ensure!(
            platform.is_simulated() || self.has_npu_kernels,
            "{name} has kernels only for the simulator; use --platform {platform}sim"
        );
        #[cfg(feature = "onboard")]
        if !platform.is_simulated() {
            let images = images()?;
            let add = |callable: Callable, &(id, kernel, kind, _)| {
                // SAFETY: it is built from `device/workloads/cce`, to do what the kernel of its name does.
                unsafe {
                    callable.kernel_file(
                        id,
                        kernel,
                        kind,
                        images.kernel(platform.name(), name, kernel),
                    )
                }
            };
            let callable = match runtime {
                Runtime::HostBuildGraph => Callable::new(name, self.program.orchestration),
                // SAFETY: the library is built from the same function.
                _ => unsafe {
                    Callable::from_library(name, images.workloads(), format!("simpler_{name}"))
                },
            };
            return Ok(self.program.kernels.iter().fold(callable, add));
        }
        Ok(self.program.into())
    }
}
