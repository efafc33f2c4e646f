//! What produced a file, so that simulated figures are never taken for measured ones.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The runtime, platform and clock of a run. Files from other writers may state none of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Provenance {
    /// Where the graph was built.
    pub runtime: Option<Runtime>,
    /// What it ran on.
    pub platform: Option<Platform>,
    /// What its times measure.
    pub clock: Option<Clock>,
}

/// Where a run's graph was built.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", from = "String")]
pub enum Runtime {
    /// On the device, while tasks ran.
    TensormapAndRingbuffer,
    /// On the host, before the run.
    HostBuildGraph,
    /// A name that this build does not know.
    #[serde(untagged)]
    Other(String),
}

/// What a run's device times measure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", from = "String")]
pub enum Clock {
    /// The time of the machine that ran the simulator.
    Wall,
    /// The simulator's model of the chip's time.
    Virtual,
    /// An NPU's counter.
    Device,
    /// A name that this build does not know.
    #[serde(untagged)]
    Other(String),
}

/// The name of a platform, such as `a2a3sim`, or of an NPU's model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Platform(String);

impl Runtime {
    /// Its name in files.
    pub fn as_str(&self) -> &str {
        match self {
            Self::TensormapAndRingbuffer => "tensormap_and_ringbuffer",
            Self::HostBuildGraph => "host_build_graph",
            Self::Other(name) => name,
        }
    }
}

impl From<String> for Runtime {
    fn from(name: String) -> Self {
        name.as_str().into()
    }
}

impl From<&str> for Runtime {
    fn from(name: &str) -> Self {
        let mut known = [Self::TensormapAndRingbuffer, Self::HostBuildGraph].into_iter();
        (known.find(|it| it.as_str() == name)).unwrap_or_else(|| Self::Other(name.into()))
    }
}

impl Clock {
    /// Its name in files.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Wall => "wall",
            Self::Virtual => "virtual",
            Self::Device => "device",
            Self::Other(name) => name,
        }
    }
}

impl From<String> for Clock {
    fn from(name: String) -> Self {
        name.as_str().into()
    }
}

impl From<&str> for Clock {
    fn from(name: &str) -> Self {
        let mut known = [Self::Wall, Self::Virtual, Self::Device].into_iter();
        (known.find(|it| it.as_str() == name)).unwrap_or_else(|| Self::Other(name.into()))
    }
}

impl std::str::FromStr for Clock {
    type Err = std::convert::Infallible;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Ok(name.into())
    }
}

impl Platform {
    /// Its name in files.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether it is a simulator.
    pub fn is_simulated(&self) -> bool {
        self.0.ends_with("sim")
    }
}

impl From<String> for Platform {
    fn from(name: String) -> Self {
        Self(name)
    }
}

impl From<&str> for Platform {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Display for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Provenance {
    /// States all three, by their names.
    pub fn new(runtime: &str, platform: &str, clock: &str) -> Self {
        Self {
            runtime: Some(runtime.into()),
            platform: Some(platform.into()),
            clock: Some(clock.into()),
        }
    }

    /// Whether the run is known to have been simulated.
    pub fn is_simulated(&self) -> bool {
        self.platform.as_ref().is_some_and(Platform::is_simulated)
    }

    /// Whether its device times are modelled.
    pub fn is_virtual(&self) -> bool {
        self.clock == Some(Clock::Virtual)
    }

    /// Whether the host built its graph.
    pub fn is_host_built(&self) -> bool {
        self.runtime == Some(Runtime::HostBuildGraph)
    }

    /// The stated values, under the keys that files use.
    pub fn entries(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let entries = [
            ("runtime", self.runtime.as_ref().map(Runtime::as_str)),
            ("platform", self.platform.as_ref().map(Platform::as_str)),
            ("clock", self.clock.as_ref().map(Clock::as_str)),
        ];
        (entries.into_iter()).filter_map(|(key, value)| Some((key, value?)))
    }
}
