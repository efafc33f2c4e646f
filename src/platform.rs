//! Backend selection.

use std::fmt;

use simpler_abi::Chip;
use simpler_host::{Backend, BackendFactory, findings, timeouts, timing_only};

use crate::{Error, Language, Result, SimClock, WorkerConfig};

/// Where a [`Worker`](crate::Worker) runs its tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Platform {
    /// A simulated Ascend 910B or 910C: 24 matrix and 48 vector cores.
    A2a3Sim,
    /// A simulated Ascend 950: 36 matrix and 72 vector cores.
    A5Sim,
    /// An Ascend 910B or 910C, through CANN.
    A2a3,
    /// An Ascend 950, through CANN.
    A5,
}

/// What [`Platform::choose`] chose. It displays as a sentence that tells the user so.
#[derive(Debug)]
#[non_exhaustive]
pub struct PlatformChoice {
    /// The platform.
    pub platform: Platform,
    /// The NPU that was looked for.
    pub device: u32,
    /// Why it cannot be used, if the platform is the simulator.
    pub fallback_cause: Option<Error>,
}

impl fmt::Display for PlatformChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let platform = self.platform;
        match &self.fallback_cause {
            None => write!(f, "running on NPU {}, platform {platform}", self.device),
            Some(cause) => write!(
                f,
                "running on the simulator, platform {platform}, since {cause}"
            ),
        }
    }
}

impl Platform {
    /// Every platform.
    pub const ALL: [Self; 4] = [Self::A2a3Sim, Self::A5Sim, Self::A2a3, Self::A5];

    /// The platform of NPU `device`. The error says why there is no such NPU.
    pub fn detect(device: u32) -> Result<Self> {
        #[cfg(feature = "onboard")]
        return simpler_onboard::identify(device).map(Self::of_npu);
        #[cfg(not(feature = "onboard"))]
        Err(left_out(format_args!("NPU {device}"), "onboard"))
    }

    #[cfg(feature = "onboard")]
    pub(crate) fn of_npu(chip: Chip) -> Self {
        if chip == Chip::A5 {
            Self::A5
        } else {
            Self::A2a3
        }
    }

    /// The platform of NPU `device`, which must be there. With none named it is that of NPU 0, or
    /// else the simulator.
    pub fn choose(device: Option<u32>) -> Result<PlatformChoice> {
        let may_fall_back = device.is_none() && cfg!(feature = "sim");
        let device = device.unwrap_or(0);
        let (platform, fallback_cause) = match Self::detect(device) {
            Err(cause) if may_fall_back => (Self::A2a3Sim, Some(cause)),
            found => (found?, None),
        };
        Ok(PlatformChoice {
            platform,
            device,
            fallback_cause,
        })
    }

    /// [`choose`](Self::choose), with an error that says in `language` how to ask for the simulator.
    pub fn choose_for(device: Option<u32>, language: Language) -> Result<PlatformChoice> {
        Self::choose(device).map_err(|cause| {
            if !cfg!(feature = "sim") {
                return cause;
            }
            let simulator = language.pick([
                "--platform a2a3sim",
                "Platform::A2a3Sim",
                "platform=\"a2a3sim\"",
                ".platform = \"a2a3sim\"",
            ]);
            Error::unavailable(format_args!(
                "NPU {} cannot be used: {cause}; {simulator} simulates it",
                device.unwrap_or(0)
            ))
        })
    }

    /// Its name in `--platform` and in artifacts.
    pub const fn name(self) -> &'static str {
        match self {
            Self::A2a3Sim => "a2a3sim",
            Self::A5Sim => "a5sim",
            Self::A2a3 | Self::A5 => self.chip().name,
        }
    }

    /// Whether it runs on this machine's CPUs.
    pub const fn is_simulated(self) -> bool {
        matches!(self, Self::A2a3Sim | Self::A5Sim)
    }

    pub(crate) const fn chip(self) -> Chip {
        match self {
            Self::A2a3Sim | Self::A2a3 => Chip::A2A3,
            Self::A5Sim | Self::A5 => Chip::A5,
        }
    }
}

#[cfg(not(all(feature = "sim", feature = "onboard")))]
fn left_out(what: impl fmt::Display, feature: &str) -> Error {
    Error::unavailable(format_args!(
        "{what} needs a build with the `{feature}` feature"
    ))
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl std::str::FromStr for Platform {
    type Err = Error;

    /// Reads a [`name`](Platform::name).
    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|it| it.name() == name);
        found.ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            Error::invalid(format_args!(
                "platform is {name:?}, but must be one of {names}"
            ))
        })
    }
}

#[doc(hidden)]
impl BackendFactory for Platform {
    fn adjust(&self, config: &mut WorkerConfig) {
        if !self.is_simulated() {
            timeouts::put_in_order(config);
        } else if config.timing_only {
            config.sim_clock = SimClock::Virtual;
        }
    }

    fn open(&self, config: &WorkerConfig) -> Result<Box<dyn Backend>, Error> {
        if config.timing_only && !self.is_simulated() {
            let problem = format_args!("is for the simulator, not for {self}");
            return Err(Error::config(timing_only::SETTING, problem));
        }
        if config.sanitize && !self.is_simulated() {
            let problem = format_args!("is for the simulator, not for {self}; use {self}sim");
            return Err(Error::config(findings::SETTING, problem));
        }
        match self.is_simulated() {
            #[cfg(feature = "sim")]
            true => Ok(Box::new(simpler_sim::Simulator::new(
                self.name(),
                self.chip(),
                config,
            )?)),
            #[cfg(not(feature = "sim"))]
            true => Err(left_out(self, "sim")),
            #[cfg(feature = "onboard")]
            false => Ok(Box::new(simpler_onboard::Npu::open(self.chip(), config)?)),
            #[cfg(not(feature = "onboard"))]
            false => Err(left_out(self, "onboard")),
        }
    }
}
