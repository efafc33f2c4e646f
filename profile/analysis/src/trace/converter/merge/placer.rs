//! Finds where each capture of a merge goes.

use std::collections::BTreeMap;

use simpler_capture::nodes::NodeClock;

use super::CaptureRow;
use super::select::Chosen;
use crate::locate::Place;
use crate::trace::Shift;
use crate::trace::converter::unified::{Host, NoRun, Part};
use crate::trace::converter::{Drawing, Statistics, capture_warnings};

/// Each chip has this many pids.
const PIDS_PER_CHIP: u32 = 100;

/// Gives each capture, in order of their places, its pids and its place on the axis.
pub(super) struct Placer<'a> {
    hosts: &'a [Host],
    may_bound: bool,
    /// The node and rank of each chip so far.
    pub(super) chips: Vec<(Option<u16>, u16)>,
    pub(super) parts: Vec<Part<'a>>,
    /// The captures that each warning is about.
    remarks: BTreeMap<String, Vec<Place>>,
}

impl<'a> Placer<'a> {
    pub(super) fn new(hosts: &'a [Host], may_bound: bool) -> Self {
        Self {
            hosts,
            may_bound,
            chips: Vec::new(),
            parts: Vec::new(),
            remarks: BTreeMap::new(),
        }
    }

    pub(super) fn add(&mut self, chosen: &'a Chosen, drawing: Drawing<'a>) -> CaptureRow {
        let (place, (capture, graph, _)) = (chosen.place, drawing);
        self.chips.push((place.node, place.rank));
        self.chips.dedup();
        let statistics = Statistics::new(&capture.swimlane, graph);
        let mut remarks = capture_warnings(capture, graph);
        let part = self.part(chosen, drawing, &mut remarks);
        let run = part.as_ref().ok().and_then(|part| part.run);
        let uncertainty = |part: &Part<'_>| {
            let node = self.hosts[part.host]
                .clock
                .as_ref()
                .map(NodeClock::uncertainty);
            (part.join.uncertainty.0).saturating_add(node.unwrap_or_default().0)
        };
        let row = CaptureRow {
            folder: place.to_string(),
            node: place.node,
            rank: place.rank,
            pid: run.map(|run| run.pid),
            inv: run.map(|run| run.inv),
            tasks: statistics.tasks,
            executions: capture.swimlane.tasks.len(),
            test_time_ns: statistics.test_time_ns,
            uncertainty_ns: part.as_ref().ok().map(uncertainty),
            unaligned_reason: part.as_ref().err().cloned(),
        };
        match part {
            Ok(part) => self.parts.push(part),
            Err(reason) => remarks.push(format!("not drawn, as {reason}; each converts alone")),
        }
        let own_folder = capture.folder().display().to_string();
        for remark in remarks {
            let remark = remark.replace(&own_folder, "its folder");
            self.remarks.entry(remark).or_default().push(place);
        }
        row
    }

    fn part(
        &self,
        Chosen {
            place, identity, ..
        }: &'a Chosen,
        drawing: Drawing<'a>,
        remarks: &mut Vec<String>,
    ) -> Result<Part<'a>, String> {
        let mut hosts = self.hosts.iter().enumerate();
        let found = hosts.find(|(_, host)| host.node == place.node && host.is_placed());
        let (index, host) = found.ok_or("its node's clock was not measured")?;
        let (join, run) = host.place(&drawing.0.swimlane, identity.as_ref(), self.may_bound)?;
        if run == Err(NoRun::None) && host.has_runs() {
            remarks.push(NoRun::None.to_string());
        }
        if let Some((clock, [start, end])) = host.clock.as_ref().zip(join.extent)
            && let Some((first, last)) = clock.anchors.first().zip(clock.anchors.last())
            && (start.0 < first.node_ns || last.node_ns < end.0)
        {
            let remark =
                "it lies outside its node's clock anchors, so drift adds to its uncertainty";
            remarks.push(remark.to_owned());
        }
        let position = self.chips.len() as u32;
        let number = place.node.map_or(place.rank.into(), |_| position - 1);
        Ok(Part {
            drawing,
            identity: identity.as_ref(),
            place: Some(*place),
            shift: Shift {
                pid: PIDS_PER_CHIP * number,
                sort_index: PIDS_PER_CHIP * position,
                prefix: place.chip(" / "),
            },
            host: index,
            join,
            run: run.ok(),
        })
    }

    /// One for each remark, however many captures it is about.
    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        self.remarks
            .iter()
            .map(|(remark, places)| match places[..] {
                [first, second] => format!("{first} and {second}: {remark}"),
                [first, _, ..] => format!("{first} and {} more: {remark}", places.len() - 1),
                _ => format!("{}: {remark}", places[0]),
            })
    }
}
