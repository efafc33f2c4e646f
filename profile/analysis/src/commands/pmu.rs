//! Adds up a run's performance counters by kernel, and names the pipe that limits each.

use std::path::Path;

use simpler_capture::deps::Deps;
use simpler_capture::{CaptureDir, CaptureFile, pmu};

use super::parts::given_or_newest;
use crate::model::names;
use crate::passes::pmu::Tally;
pub use crate::passes::pmu::{Kernel, Origin, Report};
use crate::{Error, Grounds, Parts};

/// What to read. What is not given is looked for.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Options<'a> {
    /// A `pmu.csv`, its folder, or that of several chips or steps. The default is the newest under
    /// `outputs/`.
    pub input: Option<&'a Path>,
    /// The name map. The default is the only `name_map*.json` beside the input.
    pub names: Option<&'a Path>,
    /// Whether to part each kernel's sums by its tasks' labels, which `deps.json` holds.
    pub by_label: bool,
}

/// Reads each capture's counters.
pub fn analyse(options: Options<'_>) -> Result<Parts<Report>, Error> {
    let input = given_or_newest(options.input, CaptureFile::Pmu)?;
    Parts::analyse(Some(&input), |input| load(Options { input, ..options }))
}

impl Report {
    /// Reads the `pmu.csv` that `input` is or holds. `names` replaces the name map beside it.
    pub fn load(input: &Path, names: Option<&Path>) -> Result<Self, Error> {
        load(Options {
            input: Some(input),
            names,
            by_label: false,
        })
    }
}

fn load(options: Options<'_>) -> Result<Report, Error> {
    let dir = CaptureDir::open(options.input, CaptureFile::Pmu)?;
    let input = dir.require(CaptureFile::Pmu)?;
    let deps = match options.by_label {
        true => Deps::read(&dir.require(CaptureFile::Deps)?)?,
        false => Deps::default(),
    };
    let mut tally = Tally::new(&deps);
    let header = pmu::read(&input, |row| tally.add(&row))?;
    let mut warnings = dir.warnings(CaptureFile::Pmu);
    let (names, _) = names::load(dir.path(), options.names, &mut warnings)?;
    let mut report = tally.report(input, dir.provenance(), header, &names);
    report.grounds = Grounds::of(&dir, &names);
    report.warnings.splice(0..0, warnings);
    Ok(report)
}
