//! `simpler scope-stats-plot`: how near a run came to the limits of its rings, and where.

mod chart;
mod page;
mod sizing;
mod tally;
mod text;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use serde::Serialize;
use simpler_capture::atomic::{self, WriteError};
use simpler_capture::manifest::Manifest;
use simpler_capture::scope_stats::{self, Header, Record};
use simpler_capture::{Provenance, file_names};

use crate::model::account;
use crate::{Error, locate};
pub(crate) use page::ASSETS;
pub use sizing::Settings;
use sizing::Sizing;
use tally::Tally;

const PAGE: &str = "scope_stats.html";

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
    const ALL: [Self; 3] = [Self::TaskWindow, Self::Heap, Self::DepPool];

    fn name(self) -> &'static str {
        ["Task window", "Heap", "Dependency pool"][self as usize]
    }

    /// The flag of `simpler run` that sets its capacity.
    pub(crate) fn flag(self) -> &'static str {
        ["--ring-task-window", "--ring-heap", "--ring-dep-pool"][self as usize]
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
    pub input: PathBuf,
    /// The page that was written.
    pub page: PathBuf,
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

/// Reads the `scope_stats.jsonl` that `input` is or holds, and writes `scope_stats.html` into
/// `out_dir`, or else beside it.
pub fn plot(input: &Path, out_dir: Option<&Path>) -> Result<Report, Error> {
    let Scopes { mut report, tally } = Scopes::load(input, out_dir)?;
    let inputs = std::slice::from_ref(&report.input);
    report.page = locate::output(None, report.page, inputs, &mut report.warnings)?;
    let folder = locate::folder_of(&report.page);
    fs::create_dir_all(folder).map_err(|cause| WriteError::new(folder, cause))?;
    atomic::write(&report.page, |out| {
        write!(out, "{}", page::Page(&report, &tally))
    })?;
    Ok(report)
}

/// A report, with the figures of its charts.
pub(crate) struct Scopes {
    pub(crate) report: Report,
    tally: Tally,
}

impl Scopes {
    /// Writes nothing.
    pub(crate) fn load(input: &Path, out_dir: Option<&Path>) -> Result<Self, Error> {
        let input = locate::scope_stats(input)?;
        let (beside, mut warnings) = (locate::folder_of(&input), Vec::new());
        let manifest = match fs::canonicalize(beside) {
            Ok(folder) if folder.ends_with("scope_stats") => account::load(
                locate::folder_of(&folder),
                file_names::SCOPE_STATS,
                &mut warnings,
            ),
            _ => Manifest::default(),
        };
        let mut tally = Tally::default();
        tally.sizing = Sizing::new(&manifest.provenance);
        let reading = scope_stats::read(&input, |header, record| tally.add(header, record))?;

        let header = reading.header;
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
        if manifest.serial_orchestration {
            warnings.push(
                "no ring sizes are suggested, since serial orchestration frees nothing".to_owned(),
            );
        }
        let is_whole =
            !header.fatal && missing == 0 && tally.unpaired == 0 && tally.open().is_empty();

        let folder = out_dir.unwrap_or(beside);
        let report = Report {
            page: folder.join(PAGE),
            fatal: header.fatal,
            is_sized_from_graph: manifest.provenance.runtime.as_deref() == Some("host_build_graph")
                && tally.open().is_empty(),
            scopes: tally.scopes(),
            peaks: tally.peaks(),
            tensormap_peak: tally.tensormap.most()[0],
            tensormap_site: tally.tensormap_site.clone(),
            tensormap_max: (header.tensormap_max != 0).then_some(header.tensormap_max),
            sites: tally.sites(),
            open: tally.open(),
            settings: (is_whole && reading.records != 0 && !manifest.serial_orchestration)
                .then(|| tally.sizing.settings(&header)),
            input: input.clone(),
            provenance: manifest.provenance,
            warnings,
        };
        Ok(Self { report, tally })
    }

    /// The tables and charts, for another page. That needs [`ASSETS`].
    pub(crate) fn fragment(&self) -> impl fmt::Display {
        fmt::from_fn(|f| page::Page(&self.report, &self.tally).contents(f))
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
