//! Merges the folder of a run on several chips or hosts into one trace.

mod placer;
mod report;
mod select;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use simpler_capture::file_names;
use simpler_capture::nodes::{NODE_CLOCK, NodeClock};
use simpler_capture::swimlane::Level;

use super::unified::{self, Host};
use super::{Options, SimCaveat, metadata};
use crate::trace::Trace;
use crate::{Error, Profile, Sources, TraceCounts, locate};

use placer::Placer;
use select::Chosen;

pub use report::{CaptureRow, Merged, NodeRow};
pub use select::Dispatches;

/// The folder to [`merge`], if `input` is that of a run on several chips. With no input, the same
/// for the newest run under `outputs/`.
pub fn several_chips(input: Option<&Path>) -> Option<PathBuf> {
    locate::several_chips(input)
}

/// Draws all that `folder` holds, and writes the trace there as `l3_swimlane.json`.
pub fn merge_folder(folder: &Path, overhead: bool) -> Result<Merged, Error> {
    let options = Options {
        overhead,
        ..Options::default()
    };
    merge(folder, Dispatches::All, options)
}

/// Draws the logs in `folder`, and the captures that are `wanted`, on one axis.
pub fn merge(folder: &Path, wanted: Dispatches, options: Options<'_>) -> Result<Merged, Error> {
    let mut warnings = Vec::new();
    let chosen = select::choose(folder, wanted, &mut warnings)?;
    let captures = load_captures(&chosen, options.overhead)?;
    let hosts = load_hosts(folder, options.host_logs, &mut warnings)?;
    let logs = hosts.iter().flat_map(|host| &host.log.runs.files);
    let inputs = logs.chain(captures.iter().flat_map(|capture| &capture.files));
    let inputs = Vec::from_iter(inputs.cloned());
    let usual = folder.join(file_names::MERGED_TRACE);
    let output = locate::output(options.output, usual, &inputs, &mut warnings)?;

    let graphs = Vec::from_iter(captures.iter().map(Profile::graph));
    let replay = |capture| super::load_replay(capture, &output, &mut warnings);
    let replays = Vec::from_iter(captures.iter().map(replay));
    let mut placer = Placer::new(&hosts, !options.host_logs.is_empty());
    let place = |(at, chosen): (usize, _)| {
        placer.add(chosen, (&captures[at], &graphs[at], replays[at].as_ref()))
    };
    let rows = Vec::from_iter(chosen.iter().enumerate().map(place));
    warnings.extend(placer.warnings());
    let has_spans = |host: &Host| host.is_placed() && host.log.len() != 0;
    if placer.parts.is_empty() && !hosts.iter().any(has_spans) {
        let (folder, why) = (folder.display(), warnings.join("; "));
        return Err(Error::Unjoinable(format!(
            "nothing in {folder} can be drawn: {why}"
        )));
    }

    let [widest, next] = widest_two(&rows);
    let mut merged = Merged {
        inputs,
        trace: output,
        counts: TraceCounts::default(),
        provenance: captures[0].swimlane.provenance.clone(),
        sim_caveat: captures.iter().find_map(|it| SimCaveat::of(&it.swimlane)),
        rank_count: placer.chips.len(),
        nodes: hosts.iter().filter_map(node_row).collect(),
        captures: rows,
        max_uncertainty_ns: widest,
        cross_rank_uncertainty_ns: widest.zip(next).map(|(a, b)| a.saturating_add(b)),
        warnings,
    };
    let lost = |it: &Profile| it.swimlane.lost_with_host().unwrap_or_default().total();
    let is_whole = placer.parts.len() == captures.len() && captures.iter().all(|it| lost(it) == 0);
    let drawn = (&hosts[..], &placer.parts[..]);
    merged.counts = unified::write(drawn, &merged.trace, options, |trace, origin| {
        metadata::add_provenance(trace, &captures[0].swimlane);
        metadata::add_status(trace, is_whole);
        trace.metadata("global_origin_ns", origin.0.to_string());
        add_metadata(trace, &merged, wanted);
    })?;
    merged
        .warnings
        .extend(super::trace_warnings(&merged.counts));
    Ok(merged)
}

fn load_captures(chosen: &[Chosen], overhead: bool) -> Result<Vec<Profile>, Error> {
    let (mut captures, mut domains) = (Vec::new(), BTreeMap::new());
    for Chosen { place, folder, .. } in chosen {
        let mut capture = Profile::load(Sources {
            input: Some(folder),
            ..Sources::default()
        })?;
        let (swimlane, path) = (&capture.swimlane, capture.path.display());
        if swimlane.level < Level::OrchestratorPhases {
            return Err(Error::Unjoinable(format!(
                "{place} has swimlane level {}, and a merge needs level 4 on every rank; run with \
                 --enable-chip-swimlane 4, or convert {path} alone",
                swimlane.level as u8
            )));
        }
        if let Some(domain) = &swimlane.host_clock_domain {
            let (known, first) = domains.entry(place.node).or_insert((domain.clone(), place));
            if known != domain {
                return Err(Error::Unjoinable(format!(
                    "{first} is on the host clock {known} and {place} on {domain}, so they are \
                     from different hosts or boots"
                )));
            }
        }
        if overhead {
            super::check_overhead(&capture)?;
        }
        // A chip's captures share their lanes, whichever orchestration each ran.
        capture.names.orchestrator = None;
        captures.push(capture);
    }
    Ok(captures)
}

/// The root, and then each node.
fn load_hosts(
    folder: &Path,
    given: &[PathBuf],
    warnings: &mut Vec<String>,
) -> Result<Vec<Host>, Error> {
    let logs_in = |folder: &Path| locate::logs(folder).unwrap_or_default();
    let root_logs = if given.is_empty() {
        logs_in(folder)
    } else {
        given.to_vec()
    };
    let mut hosts = vec![Host::load(&root_logs, None)?];
    if hosts[0].log.len() == 0 {
        warnings.push(format!(
            "{} has no log with spans, so the host has no lanes; a run at --log-level timing \
             writes them, and --host-log names a log",
            folder.display()
        ));
    }
    for (node, folder) in BTreeMap::<u16, _>::from_iter(locate::numbered(folder, "node")) {
        let clock = NodeClock::read(&folder)?;
        if clock.is_none() {
            warnings.push(format!(
                "node{node} has no {NODE_CLOCK}, so it is not drawn; convert {} alone",
                folder.display()
            ));
        }
        hosts.push(Host::load(&logs_in(&folder), Some((node, clock)))?);
    }
    warnings.extend(hosts.iter().flat_map(|host| host.log.runs.warnings.clone()));
    Ok(hosts)
}

fn node_row(host: &Host) -> Option<NodeRow> {
    Some(NodeRow {
        node: host.node?,
        host: host.clock.as_ref().map(|clock| clock.host.clone()),
        uncertainty_ns: host.clock.as_ref().map(|clock| clock.uncertainty().0),
    })
}

/// The greatest uncertainty of a chip, and that of the next chip.
fn widest_two(rows: &[CaptureRow]) -> [Option<u64>; 2] {
    let chips = rows.chunk_by(|a, b| (a.node, a.rank) == (b.node, b.rank));
    let widest = chips.filter_map(|rows| rows.iter().filter_map(|it| it.uncertainty_ns).max());
    let mut widest = Vec::from_iter(widest);
    widest.sort_unstable();
    [widest.pop(), widest.pop()]
}

fn add_metadata<K>(trace: &mut Trace<K>, merged: &Merged, wanted: Dispatches) {
    if merged.nodes.is_empty() {
        trace.metadata("layout", "same_host_multi_rank");
    } else {
        trace.metadata("layout", "multi_node");
        trace.metadata("nodes", &merged.nodes);
    }
    match wanted {
        Dispatches::All => {}
        Dispatches::Numbered(index) => trace.metadata("dispatch", format!("d{index}")),
        Dispatches::OfTask(run, slot) => trace.metadata("dispatch_id", format!("{run}:{slot}")),
    }
    trace.metadata("rank_count", merged.rank_count);
    trace.metadata("ranks", &merged.captures);
    trace.metadata("max_uncertainty_ns", merged.max_uncertainty_ns);
    trace.metadata(
        "cross_rank_uncertainty_ns",
        merged.cross_rank_uncertainty_ns,
    );
}
