//! The one table of the files in a capture folder.

/// A kind of file in a capture folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CaptureFile {
    /// Whether the capture is whole: a [`Manifest`](crate::manifest::Manifest).
    Manifest,
    /// Task and phase times: a [`Swimlane`](crate::swimlane::Swimlane).
    Swimlane,
    /// The task graph: a [`Deps`](crate::deps::Deps).
    Deps,
    /// Kernel names: a [`NameMap`](crate::name_map::NameMap).
    NameMap,
    /// The host's work on a graph that it built: a [`BindPass`](crate::host_phases::BindPass).
    HostPhases,
    /// Performance counters: [`pmu`](crate::pmu).
    Pmu,
    /// The rings at each scope's begin and end: [`scope_stats`](crate::scope_stats).
    ScopeStats,
    /// The list of the tasks' arguments: a [`Dump`](crate::args_dump::Dump).
    ArgsDump,
    /// The bytes of those arguments.
    ArgsPayloads,
    /// What the simulator's checks found: [`Findings`](crate::findings::Findings).
    Findings,
    /// The run's [log](crate::log).
    Log,
    /// A chip's [`DispatchIdentity`](crate::nodes::DispatchIdentity).
    DispatchIdentity,
    /// A node's [`NodeClock`](crate::nodes::NodeClock).
    NodeClock,
    /// One task's pipes, from `core-swimlane`.
    Pipes,
    /// The trace that Perfetto opens.
    Trace,
    /// The one trace of a run on several chips or hosts.
    MergedTrace,
    /// The page that sums the capture up.
    Report,
    /// The Markdown report of `critical-path`.
    CriticalPathReport,
    /// The traces of `critical-path`.
    PathTrace,
    /// The outputs of `deps-viewer`.
    DepsView,
    /// The page of `scope-stats-plot`.
    ScopePage,
    /// The folders that `dump-viewer` exports into.
    DumpExport,
}

/// Where a file comes from, which decides what the next run does with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// A run recorded it, and only another run could bring it back.
    Recorded,
    /// It says what the folder is, and is written before the records or by another process.
    Describes,
    /// A command drew it from the records.
    Derived,
}

pub(super) struct Row {
    pub(super) file: CaptureFile,
    pub(super) origin: Origin,
    name: &'static str,
    /// A [pattern](matches) of every name that simpler gives it.
    pub(super) names: &'static str,
    /// What makes it.
    flag: &'static str,
}

const fn row(file: CaptureFile, origin: Origin, name: &'static str, flag: &'static str) -> Row {
    Row {
        file,
        origin,
        name,
        names: name,
        flag,
    }
}

const fn derived(file: CaptureFile, name: &'static str, names: &'static str) -> Row {
    Row {
        names,
        ..row(file, Origin::Derived, name, "--profile")
    }
}

/// In the order of [`CaptureFile`].
#[rustfmt::skip]
pub(super) const TABLE: &[Row] = {
    use CaptureFile::*;
    use Origin::{Describes, Recorded};
    const HOST_PHASES: &str = "--runtime host_build_graph and SIMPLER_HBG_HOST_PHASE_RECORDS_ENABLE=1";
    const DEPS_VIEWS: &str = "deps_viewer{,_reduced,_omitted}{,_dataflow}.{txt,html,dot}";
    &[
        row(Manifest, Describes, "capture.json", "--profile"),
        row(Swimlane, Recorded, "chip_swimlane_records.json", "--enable-chip-swimlane"),
        row(Deps, Recorded, "deps.json", "--enable-dep-gen"),
        row(NameMap, Recorded, "name_map.json", "--profile"),
        row(HostPhases, Recorded, "host_phase_records.jsonl", HOST_PHASES),
        row(Pmu, Recorded, "pmu.csv", "--enable-pmu"),
        row(ScopeStats, Recorded, "scope_stats/scope_stats.jsonl", "--enable-scope-stats"),
        row(ArgsDump, Recorded, "args_dump/args_dump.json", "--dump-args"),
        row(ArgsPayloads, Recorded, "args_dump/args.bin", "--dump-args"),
        row(Findings, Recorded, "findings.json", "--sanitize"),
        row(Log, Recorded, "run.log", "--enable-chip-swimlane"),
        row(DispatchIdentity, Describes, "dispatch_identity.json", "--level 3"),
        row(NodeClock, Describes, "node_clock.json", "--level 4"),
        derived(Pipes, "trace_perfetto.json", "trace_perfetto.{json,pftrace}"),
        derived(Trace, "merged_swimlane.json", "merged_swimlane.{json,pftrace}"),
        derived(MergedTrace, "l3_swimlane.json", "l3_swimlane.{json,pftrace}"),
        derived(Report, "report.html", "report.html"),
        derived(CriticalPathReport, "critical_path_report.md", "critical_path_report.md"),
        derived(PathTrace, "CPM_static.json", "CPM_{static,observed}.{json,pftrace}"),
        derived(DepsView, "deps_viewer.txt", DEPS_VIEWS),
        derived(ScopePage, "scope_stats/scope_stats.html", "scope_stats/scope_stats.html"),
        derived(DumpExport, "args_dump/txt", "args_dump/{txt,npy}"),
    ]
};

impl CaptureFile {
    pub(super) const fn row(self) -> &'static Row {
        &TABLE[self as usize]
    }

    /// Its usual path within the folder.
    pub const fn name(self) -> &'static str {
        self.row().name
    }

    /// The flag of `simpler run` that records it.
    pub const fn flag(self) -> &'static str {
        self.row().flag
    }

    /// Its usual name, without the folder that it may have.
    pub fn file_name(self) -> &'static str {
        last_part(self.name())
    }

    /// One of its names, without a folder: the one with these words, such as `observed`.
    pub fn file_name_with(self, words: &[&str]) -> String {
        let pieces = last_part(self.row().names).split(['{', '}']).enumerate();
        let choose = |(index, piece): (usize, &'static str)| {
            let mut choices = piece.split(',');
            let usual = choices.next().unwrap_or_default();
            let named = choices.find(|it| index % 2 == 1 && words.contains(&it.trim_matches('_')));
            named.unwrap_or(usual)
        };
        pieces.map(choose).collect()
    }

    /// The folder that it has within the capture's, if any.
    pub(crate) fn subfolder(self) -> Option<&'static str> {
        Some(self.name().split_once('/')?.0)
    }

    /// The patterns of its names: simpler's, and then those of other writers.
    pub(super) fn patterns(self) -> impl Iterator<Item = &'static str> {
        let others = crate::compat::other_names(self).iter().copied();
        [last_part(self.row().names)].into_iter().chain(others)
    }

    /// Whether simpler would choose this name. Under any other, the file may be one that the user had
    /// simpler write there.
    pub(super) fn has_own_name(self, name: &str) -> bool {
        matches(last_part(self.row().names), name)
    }

    /// The kind of file that has this name, gzipped or not.
    pub(super) fn named(name: &str) -> Option<Self> {
        let name = name.trim_end_matches(".gz");
        let mut files = TABLE.iter().map(|row| row.file);
        files.find(|file| file.patterns().any(|pattern| matches(pattern, name)))
    }
}

fn last_part(path: &str) -> &str {
    path.split_once('/').map_or(path, |(_, name)| name)
}

/// Whether `name` fits a pattern as a shell has them, with `{a,b}` and one `*`.
pub(super) fn matches(pattern: &str, name: &str) -> bool {
    if let Some((start, rest)) = pattern.split_once('{')
        && let Some((choices, end)) = rest.split_once('}')
    {
        let fits = |choice| matches(&format!("{start}{choice}{end}"), name);
        return name.starts_with(start) && choices.split(',').any(fits);
    }
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|it| it.ends_with(end)),
        None => pattern == name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_is_in_its_place_and_is_known_by_its_name() {
        for (index, row) in TABLE.iter().enumerate() {
            assert_eq!(row.file as usize, index);
            assert_eq!(CaptureFile::named(row.file.file_name()), Some(row.file));
        }
        for (name, expected) in [
            (
                "deps_viewer_omitted_dataflow.dot",
                Some(CaptureFile::DepsView),
            ),
            ("l2_perf_records.json.gz", Some(CaptureFile::Swimlane)),
            ("deps_viewer.py", None),
            ("deps.json.old", None),
            ("host.log", None),
        ] {
            assert_eq!(CaptureFile::named(name), expected, "{name}");
        }
    }
}
