//! Loads one side of a comparison, and keeps only the times that are compared.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use simpler_abi::{Cycles, TaskId};
use simpler_capture::Provenance;

use crate::model::runs::Runs;
use crate::model::schedule::Schedule;
use crate::passes::critical_path::{self, Stall};
use crate::{Error, Profile, Sources, locate};

/// All the rounds of one version of a program.
pub(super) struct Side {
    pub(super) runs: Runs,
    pub(super) captures: Vec<Round>,
    /// Each says which file it is about.
    pub(super) warnings: Vec<String>,
}

/// A kernel's times in nanoseconds, by task and then by start. It is never empty.
pub(super) type Executions = Vec<(TaskId, u64)>;

/// One capture.
pub(super) struct Round {
    pub(super) path: PathBuf,
    pub(super) provenance: Provenance,
    pub(super) level: u8,
    pub(super) is_partial: bool,
    pub(super) seed: Option<u64>,
    pub(super) tick_ns: u64,
    pub(super) makespan_ns: u64,
    pub(super) kernels: BTreeMap<String, Executions>,
    /// The observed path's compute, and its stalls. It takes a graph.
    pub(super) path_ns: Option<(u64, [(Stall, u64); 4])>,
}

impl Side {
    /// `input` is a log, a capture's file, or a folder with captures or logs.
    pub(super) fn load(input: &Path, logs_only: bool) -> Result<Self, Error> {
        let (swimlanes, logs) = find(input, logs_only)?;
        let runs = Runs::load(&logs, |_| ())?;
        let about_input = |warning: &String| placed(input, warning);
        let mut warnings = Vec::from_iter(runs.warnings.iter().map(about_input));
        let mut captures = Vec::new();
        for swimlane in &swimlanes {
            let capture = Profile::load(Sources {
                input: Some(swimlane),
                ..Sources::default()
            })?;
            let (round, own) = Round::new(&capture)?;
            warnings.extend(own.iter().map(|warning| placed(capture.folder(), warning)));
            captures.push(round);
        }
        if captures.is_empty() && runs.invocations.is_empty() {
            return Err(Error::Lacks {
                path: input.to_owned(),
                what: "swimlane and no chip run's [STRACE] markers; --enable-chip-swimlane records \
                       the one, and --log-level timing the other",
            });
        }
        Ok(Self {
            runs,
            captures,
            warnings,
        })
    }
}

fn placed(place: &Path, warning: &str) -> String {
    let place = place.display().to_string();
    if (warning.strip_prefix(&place)).is_some_and(|rest| rest.starts_with(['/', ':'])) {
        return warning.to_owned();
    }
    format!("{place}: {warning}")
}

/// The swimlanes and the logs that `input` stands for.
fn find(input: &Path, logs_only: bool) -> Result<(Vec<PathBuf>, Vec<PathBuf>), Error> {
    if !input.is_dir() {
        let name = input.to_string_lossy();
        if name.trim_end_matches(".gz").ends_with(".json") && !logs_only {
            return Ok((vec![locate::swimlane(Some(input))?], Vec::new()));
        }
        return Ok((Vec::new(), vec![input.to_owned()]));
    }
    let mut swimlanes = locate::swimlanes_under(input);
    let folders = swimlanes.iter().map(|swimlane| locate::folder_of(swimlane));
    let folders = folders.filter(|&folder| folder != input).chain([input]);
    let logs = folders.flat_map(locate::every_log).collect();
    if logs_only {
        swimlanes.clear();
    }
    Ok((swimlanes, logs))
}

impl Round {
    /// Gives its warnings too.
    pub(super) fn new(capture: &Profile) -> Result<(Self, Vec<String>), Error> {
        let (swimlane, graph) = (&capture.swimlane, capture.graph());
        let schedule = capture.schedule();
        // The report is also what refuses a capture with no task.
        let report = (graph.has_edges_recorded() || swimlane.tasks.is_empty())
            .then(|| critical_path::Report::new(&schedule, critical_path::TOLERANCE))
            .transpose()?;
        let path_ns = report.as_ref().map(|report| {
            let path = &report.observed_path;
            let stalls = path.stall_by_class.map(|(class, stall)| (class, stall.ns));
            (path.compute.ns, stalls)
        });
        let round = Self {
            path: capture.path.clone(),
            provenance: swimlane.provenance.clone(),
            level: swimlane.level as u8,
            is_partial: capture.is_partial(),
            seed: swimlane.sim_seed,
            tick_ns: schedule.nanos(Cycles(1)),
            makespan_ns: schedule.makespan_ns(),
            kernels: kernels(&schedule),
            path_ns,
        };
        let warnings = report.map_or_else(|| capture.warnings.clone(), |it| it.warnings);
        Ok((round, warnings))
    }
}

fn kernels(schedule: &Schedule<'_>) -> BTreeMap<String, Executions> {
    let (graph, rows) = (schedule.graph, &schedule.swimlane.tasks);
    let mut by_function = BTreeMap::<_, Vec<_>>::new();
    for (index, row) in rows.iter().enumerate() {
        let own = by_function.entry(graph.function_of_row(index));
        own.or_default().push(row);
    }
    let mut kernels = BTreeMap::<_, Vec<_>>::new();
    for (function, mut rows) in by_function {
        rows.sort_unstable_by_key(|row| (row.task, row.start));
        let times = rows
            .iter()
            .map(|row| (row.task, schedule.nanos(row.end.since(row.start))));
        let name = graph.function_name(function).to_string();
        kernels.entry(name).or_default().extend(times);
    }
    kernels
}
