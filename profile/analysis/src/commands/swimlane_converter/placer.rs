//! Finds where each capture of a merge goes.

use std::collections::BTreeMap;

use simpler_capture::nodes::NodeClock;
use simpler_capture::{Parts, Place};

use super::select::Chosen;
use super::{CaptureRow, Statistics, profile_warnings};
use crate::trace::Shift;
use crate::trace::converter::joined::Placed;
use crate::trace::converter::sequence::Step;
use crate::trace::converter::{Drawing, Host, NoRun};

/// Each chip has this many pids.
const PIDS_PER_CHIP: u32 = 100;

/// Each capture's pids and its place on the axis.
pub(super) struct Placer<'a> {
    hosts: &'a [Host],
    /// Whether a capture without clock anchors may be placed by its run's span.
    may_bound: bool,
    /// The node and rank of each chip.
    pub(super) chips: Vec<(Option<u16>, Option<u16>)>,
    pub(super) placed: Vec<Placed<'a>>,
    /// One for each capture, placed or not.
    pub(super) rows: Vec<CaptureRow>,
    /// One for each capture too, for when they are drawn in sequence.
    pub(super) steps: Vec<Step<'a>>,
    /// Why some step, or a modelled chip, has no place on the host's clock. Then none is placed.
    pub(super) in_sequence_reason: Option<String>,
    /// The captures that each warning is about.
    remarks: BTreeMap<String, Vec<Place>>,
}

impl<'a> Placer<'a> {
    /// Places the captures, which are in order.
    pub(super) fn new(
        hosts: &'a [Host],
        chosen: &'a [Chosen],
        drawings: impl Iterator<Item = Drawing<'a>>,
        may_bound: bool,
    ) -> Self {
        let mut placer = Self {
            hosts,
            may_bound,
            chips: Vec::new(),
            placed: Vec::new(),
            rows: Vec::new(),
            steps: Vec::new(),
            in_sequence_reason: None,
            remarks: BTreeMap::new(),
        };
        for (chosen, drawing) in chosen.iter().zip(drawings) {
            placer.add(chosen, drawing);
        }
        for chip in placer
            .placed
            .chunk_by_mut(|a, b| a.shift.pid == b.shift.pid)
        {
            let has_several = chip.len() > 1;
            chip.iter_mut().for_each(|it| it.is_marked |= has_several);
        }
        if placer.in_sequence_reason.is_some() {
            placer.placed.clear();
            placer
                .rows
                .iter_mut()
                .for_each(|row| row.uncertainty_ns = None);
        }
        placer
    }

    fn add(&mut self, chosen: &'a Chosen, drawing: Drawing<'a>) {
        let place = chosen.place;
        let is_step = place.kind() == Parts::Steps;
        self.chips.push((place.node, place.rank));
        self.chips.dedup();
        let statistics = Statistics::new(drawing.profile);
        let mut row = CaptureRow {
            folder: place.to_string(),
            node: place.node,
            rank: place.rank.unwrap_or(0),
            step: place.step,
            is_step,
            pid: None,
            inv: None,
            tasks: statistics.tasks,
            executions: drawing.profile.swimlane.tasks.len(),
            test_time_ns: statistics.test_time_ns,
            uncertainty_ns: None,
            unaligned_reason: None,
        };
        let mut remarks = profile_warnings(drawing.profile);
        let dispatch = chosen.ids.dispatch.as_ref();
        let host = self.hosts.iter().find(|host| host.node == place.node);
        self.steps.push(Step {
            place,
            drawing,
            shift: self.shift(place),
            run: dispatch
                .filter(|_| !is_step)
                .map_or(place.step, |it| it.run_id),
            start: dispatch
                .and_then(|it| host?.virtual_start(it))
                .unwrap_or_default(),
        });
        match self.place(chosen, drawing, &mut remarks) {
            Ok(placed) => {
                let of_node = self.hosts[placed.host]
                    .clock
                    .as_ref()
                    .map(NodeClock::uncertainty);
                let of_node = of_node.unwrap_or_default().0;
                row.uncertainty_ns = Some(placed.join.uncertainty.0.saturating_add(of_node));
                (row.pid, row.inv) = placed.run.map(|run| (run.pid, run.inv)).unzip();
                self.placed.push(placed);
            }
            Err(reason) if is_step || drawing.profile.is_virtual() => {
                self.in_sequence_reason.get_or_insert(reason);
            }
            Err(reason) => {
                remarks.push(format!("not drawn, as {reason}; each converts alone"));
                row.unaligned_reason = Some(reason);
            }
        }
        self.rows.push(row);
        let own_folder = drawing.profile.folder().display().to_string();
        for remark in remarks {
            let remark = remark.replace(&own_folder, "its folder");
            self.remarks.entry(remark).or_default().push(place);
        }
    }

    fn place(
        &self,
        Chosen { place, ids, .. }: &'a Chosen,
        drawing: Drawing<'a>,
        remarks: &mut Vec<String>,
    ) -> Result<Placed<'a>, String> {
        let mut hosts = self.hosts.iter().enumerate();
        let found = hosts.find(|(_, host)| host.node == place.node && host.is_placed());
        let (index, host) = found.ok_or("its node's clock was not measured")?;
        let (join, run) = host.place(
            &drawing.profile.swimlane,
            ids,
            self.may_bound && host.has_runs(),
        )?;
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
        Ok(Placed {
            drawing,
            ids,
            place: Some(*place),
            is_marked: place.kind() == Parts::Steps,
            shift: self.shift(*place),
            host: index,
            join,
            run: run.ok(),
        })
    }

    /// The pids and names of the latest chip to be added.
    fn shift(&self, place: Place) -> Shift {
        let Some(rank) = place.rank else {
            return Shift {
                sort_index: PIDS_PER_CHIP,
                ..Shift::default()
            };
        };
        let position = self.chips.len() as u32;
        let node = place.node.map(|node| format!("node{node} / "));
        Shift {
            pid: PIDS_PER_CHIP * place.node.map_or(rank.into(), |_| position - 1),
            sort_index: PIDS_PER_CHIP * position,
            prefix: format!("{}rank{rank} / ", node.unwrap_or_default()),
            ..Shift::default()
        }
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
