//! Merges the folder of a run on several chips or hosts, or of several steps, into one trace.

use std::collections::BTreeMap;
use std::path::PathBuf;

use simpler_capture::nodes::NodeClock;
use simpler_capture::swimlane::Level;
use simpler_capture::{CaptureDir, CaptureFile, FilePath, Parts};

use super::placer::Placer;
use super::select::{self, Chosen};
use super::{CaptureRow, Dispatches, Merged, NodeRow, Options};
use crate::model::grounds::Grounds;
use crate::model::span_log::SpanLog;
use crate::trace::converter::{Drawing, Host, joined, metadata, sequence};
use crate::trace::{Destination, Trace};
use crate::{Error, Language, Profile, Setting, Sources, TraceCounts};

/// Draws the logs in `dir`, and the captures that `options` asks for, on one axis.
pub(super) fn merge(
    dir: &CaptureDir,
    options: Options<'_>,
    language: Language,
) -> Result<Merged, Error> {
    let mut warnings = Vec::new();
    let chosen = select::choose(dir, options.dispatches, &mut warnings)?;
    let kind = chosen[0].place.kind();
    let profiles = load_profiles(&chosen, options.overhead, language)?;
    let hosts = load_hosts(dir, options.host_logs, &mut warnings)?;
    let logs = hosts.iter().flat_map(|host| &host.log.runs.files);
    let inputs = logs.chain(profiles.iter().flat_map(|profile| &profile.files));
    let inputs = Vec::from_iter(inputs.map(|it| FilePath::from(&**it)));
    let usual = dir.path_of(match kind {
        Parts::Chips => CaptureFile::MergedTrace,
        Parts::Steps => CaptureFile::Trace,
    });
    let destination = Destination::new(options.output, usual.clone(), &inputs)?;

    let replay = |profile| super::load_replay(profile, options.output, &mut warnings);
    let replays = Vec::from_iter(profiles.iter().map(replay));
    let drawings = profiles
        .iter()
        .zip(&replays)
        .map(|(profile, replay)| Drawing {
            profile,
            replay: replay.as_ref(),
            overhead: options.overhead,
            is_shared: true,
        });
    let may_bound = kind == Parts::Steps || !options.host_logs.is_empty();
    let placer = Placer::new(&hosts, &chosen, drawings, may_bound);
    warnings.extend(placer.warnings());
    let has_spans = |host: &Host| host.is_placed() && host.log.len() != 0;
    let has_captures = !placer.placed.is_empty() || placer.in_sequence_reason.is_some();
    if !has_captures && !hosts.iter().any(has_spans) {
        let folder = dir.path().display();
        let why = warnings.join("; ");
        return Err(Error::Unjoinable(format!(
            "nothing in {folder} can be drawn: {why}"
        )));
    }

    let [widest, next] = widest_two(&placer.rows);
    let mut merged = Merged {
        folder: dir.path().into(),
        inputs,
        trace: usual.into(),
        counts: TraceCounts::default(),
        provenance: profiles[0].swimlane.provenance.clone(),
        sim_caveat: profiles.iter().find_map(Profile::sim_caveat),
        grounds: Grounds::sum(profiles.iter().map(Profile::grounds)),
        language,
        rank_count: placer.chips.len(),
        nodes: hosts.iter().filter_map(node_row).collect(),
        captures: placer.rows,
        max_uncertainty_ns: widest,
        cross_rank_uncertainty_ns: widest.zip(next).map(|(a, b)| a.saturating_add(b)),
        in_sequence_reason: placer.in_sequence_reason,
        warnings,
    };
    let saved = if merged.in_sequence_reason.is_some() {
        sequence::save(placer.steps, destination, options.window, |trace| {
            add_metadata(trace, &merged, &profiles, options.dispatches);
        })?
    } else {
        joined::save(
            &hosts,
            &placer.placed,
            destination,
            options.window,
            |trace, origin| {
                add_metadata(trace, &merged, &profiles, options.dispatches);
                trace.metadata("global_origin_ns", origin.0.to_string());
            },
        )?
    };
    merged.trace = saved.path;
    merged.counts = saved.counts;
    merged.warnings.extend(saved.warnings);
    Ok(merged)
}

fn load_profiles(
    chosen: &[Chosen],
    overhead: bool,
    language: Language,
) -> Result<Vec<Profile>, Error> {
    let mut profiles = Vec::new();
    let mut domains = BTreeMap::new();
    for Chosen { place, dir, .. } in chosen {
        let profile = Profile::load(Sources {
            input: Some(dir.path()),
            language,
            ..Sources::default()
        })?;
        let swimlane = &profile.swimlane;
        let needs_anchors = place.kind() == Parts::Chips && !profile.is_virtual();
        if needs_anchors && swimlane.level < Level::OrchestratorPhases {
            return Err(Error::Unjoinable(format!(
                "{place} has swimlane level {}, and a merge needs level 4 on every rank; run with \
                 {}, or convert {} alone",
                swimlane.level as u8,
                language.spell(Setting::ChipSwimlane(4)),
                profile.path.display()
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
            super::check_overhead(&profile)?;
        }
        profiles.push(profile);
    }
    Ok(profiles)
}

/// The root, and then each node.
fn load_hosts(
    dir: &CaptureDir,
    given: &[PathBuf],
    warnings: &mut Vec<String>,
) -> Result<Vec<Host>, Error> {
    let load = |logs: &[PathBuf]| SpanLog::load(logs).map(Host::new);
    let paths = |logs: Vec<FilePath>| Vec::from_iter(logs.into_iter().map(PathBuf::from));
    let mut hosts = vec![match given {
        [] => load(&paths(dir.logs().unwrap_or_default()))?,
        _ => load(given)?,
    }];
    if hosts[0].log.len() == 0 {
        warnings.push(format!(
            "{} has no log with spans, so the host has no lanes; a run at --log-level timing \
             writes them, and --host-log names a log",
            dir.path().display()
        ));
    }
    for (node, dir) in dir.nodes() {
        let clock = NodeClock::read(dir.path())?;
        if clock.is_none() {
            warnings.push(format!(
                "node{node} has no {}, so it is not drawn; convert {} alone",
                CaptureFile::NodeClock.name(),
                dir.path().display()
            ));
        }
        // The root's log, which stands in for one that a node lacks, is on another clock.
        let mut logs = dir.logs().unwrap_or_default();
        logs.retain(|log| log.starts_with(dir.path()));
        hosts.push(load(&paths(logs))?.on_node(node, clock));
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

fn add_metadata<K>(
    trace: &mut Trace<K>,
    merged: &Merged,
    profiles: &[Profile],
    wanted: Dispatches,
) {
    let is_drawn = |row: &CaptureRow| row.unaligned_reason.is_none();
    let lost = |it: &Profile| it.swimlane.lost_with_host().unwrap_or_default().total();
    let is_whole = merged.captures.iter().all(is_drawn) && profiles.iter().all(|it| lost(it) == 0);
    metadata::add_provenance(trace, &profiles[0].swimlane, &merged.grounds);
    metadata::add_status(trace, is_whole);
    if let Some(reason) = &merged.in_sequence_reason {
        let is_step = merged.captures[0].is_step;
        trace.metadata(
            "layout",
            if is_step {
                "steps_in_sequence"
            } else {
                "chips_in_sequence"
            },
        );
        trace.metadata("unaligned_reason", reason);
    } else if merged.captures[0].is_step {
        trace.metadata("layout", "steps");
    } else if merged.nodes.is_empty() {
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
