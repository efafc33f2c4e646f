//! How near a run came to the limits of its rings, and where.

mod series;
mod sizing;
mod tally;

use std::fmt;

use serde::Serialize;
use simpler_capture::scope_stats::{Header, Reading, Record};
use simpler_capture::{FilePath, Provenance};

use crate::model::setting::Setting;
pub(crate) use series::Series;
pub use sizing::{Settings, Sizes};
pub(crate) use tally::{Tally, fraction};

/// What a ring can run out of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    /// In tasks.
    TaskWindow,
    /// In bytes.
    Heap,
    /// In entries.
    DepPool,
}

impl Resource {
    pub(crate) const ALL: [Self; 3] = [Self::TaskWindow, Self::Heap, Self::DepPool];

    pub(crate) fn name(self) -> &'static str {
        ["Task window", "Heap", "Dependency pool"][self as usize]
    }

    /// The setting that gives its capacity.
    pub fn setting(self) -> Setting {
        [
            Setting::RingTaskWindow,
            Setting::RingHeap,
            Setting::RingDepPool,
        ][self as usize]
    }

    /// Its tail and head.
    fn cursors(self, record: &Record) -> [u64; 2] {
        [record.task_window, record.heap, record.dep_pool][self as usize]
    }

    fn capacity(self, header: &Header, ring: usize) -> u64 {
        [header.task_window_max, header.heap_max, header.dep_pool_max][self as usize][ring]
    }

    /// An amount of it, for reading.
    pub(crate) fn show(self, amount: u64) -> impl fmt::Display {
        let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
        let unit = units
            .into_iter()
            .find(|(shift, _)| self == Self::Heap && amount >> shift != 0);
        fmt::from_fn(move |f| match unit {
            Some((shift, unit)) => {
                let scaled = amount as f64 / f64::from(1 << shift);
                write!(f, "{} {unit}", (scaled * 10.0).round() / 10.0)
            }
            None => write!(f, "{amount}"),
        })
    }
}

/// One scope's use of one resource, or the most of each figure over several scopes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Usage {
    /// From the tail at its begin to the head at its end: the ring never held more meanwhile.
    pub high_water: u64,
    /// What the ring held at its end.
    pub live_at_exit: u64,
    /// What it took itself.
    pub allocated: u64,
}

/// The most that a ring's scopes used of a resource.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Peak {
    /// The resource.
    pub resource: Resource,
    /// The ring.
    pub ring: usize,
    /// What the ring had.
    pub capacity: u64,
    /// The most of each figure.
    #[serde(flatten)]
    pub most: Usage,
    /// The scope with the highest high water.
    pub site: String,
    /// Its number among the ring's scopes, from 0 in the order that they ended.
    pub scope: u64,
}

/// The scopes of one place in the source, in one ring.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Site {
    /// `file:line`.
    pub site: String,
    /// The ring.
    pub ring: usize,
    /// How many ended.
    pub scopes: u64,
    /// The most tasks, heap bytes and pool entries that one took.
    pub allocated: [u64; 3],
    /// The highest high water of any resource, as a fraction of its capacity.
    pub fullest: f64,
}

/// A scope whose end is not in the file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OpenScope {
    /// `file:line`.
    pub site: String,
    /// Its depth.
    pub depth: u16,
    /// Its ring.
    pub ring: u8,
}

/// What a run's scopes used.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The file that was read.
    pub input: FilePath,
    /// The page that was written.
    pub page: FilePath,
    /// What made the file.
    pub provenance: Provenance,
    /// Whether the run failed.
    pub fatal: bool,
    /// Whether the graph was built on the host, whose rings are sized from it and cannot run out.
    pub is_sized_from_graph: bool,
    /// Scopes with both a begin and an end.
    pub scopes: u64,
    /// For each resource that a ring used, fullest first.
    pub peaks: Vec<Peak>,
    /// The most entries in the TensorMap at a scope's end.
    pub tensormap_peak: u64,
    /// That scope, unless the TensorMap stayed empty.
    pub tensormap_site: Option<String>,
    /// The most that it could hold, if it had a limit.
    pub tensormap_max: Option<u64>,
    /// Fullest first.
    pub sites: Vec<Site>,
    /// Outermost first.
    pub open: Vec<OpenScope>,
    /// `None` unless the records cover a whole run that was not serial.
    pub settings: Option<Settings>,
    /// What the user should be told.
    pub warnings: Vec<String>,
}

/// A report, with the figures of its charts.
pub(crate) struct Scopes {
    pub(crate) report: Report,
    pub(crate) tally: Tally,
}

impl Scopes {
    /// The report's paths are left for the caller to set.
    pub(crate) fn new(tally: Tally, reading: &Reading, is_serial: bool) -> Self {
        let header = &reading.header;
        let mut warnings = Vec::new();
        let missing = header
            .total
            .saturating_sub(reading.records)
            .max(header.dropped);
        for (count, what) in [
            (missing, "records are missing, so peaks may be too low"),
            (
                tally.unpaired,
                "records left out, as their scope's other record is missing",
            ),
        ] {
            if count != 0 {
                warnings.push(format!("{what}: {count}"));
            }
        }
        if reading.was_wrapped {
            warnings.push(
                "version 5 wraps heap positions, so a scope that filled its heap is undercounted"
                    .to_owned(),
            );
        }
        if is_serial {
            warnings.push(
                "no ring sizes are suggested, since serial orchestration frees nothing".to_owned(),
            );
        }
        let is_whole =
            !header.fatal && missing == 0 && tally.unpaired == 0 && tally.open().is_empty();

        let provenance = tally.sizing.provenance.clone();
        let peaks = tally.peaks();
        let report = Report {
            input: FilePath::default(),
            page: FilePath::default(),
            fatal: header.fatal,
            // An orchestration that failed on the host had the rings that were asked for.
            is_sized_from_graph: provenance.is_host_built() && tally.open().is_empty(),
            provenance,
            scopes: tally.scopes(),
            settings: (is_whole && reading.records != 0 && !is_serial)
                .then(|| tally.sizing.settings(header, &peaks)),
            peaks,
            tensormap_peak: tally.tensormap.most()[0],
            tensormap_site: tally.tensormap_site.clone(),
            tensormap_max: (header.tensormap_max != 0).then_some(header.tensormap_max),
            sites: tally.sites(),
            open: tally.open(),
            warnings,
        };
        Self { report, tally }
    }
}

impl Report {
    /// The fullest resource of a ring that can run out.
    pub fn pressure(&self) -> Option<&Peak> {
        self.peaks.first().filter(|_| !self.is_sized_from_graph)
    }
}

impl Peak {
    /// Such as `ring 1's heap`.
    pub(crate) fn title(&self) -> String {
        format!(
            "ring {}'s {}",
            self.ring,
            self.resource.name().to_lowercase()
        )
    }
}
