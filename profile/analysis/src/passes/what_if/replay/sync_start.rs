//! Synchronised starts. Each scheduler reserves its cores as they fall idle. Once every block has
//! its cores, each dispatches to those that it reserved, and all start after the last dispatch.

use super::{Posted, Replay, Units};
use crate::passes::what_if::plan::Needs;

/// The cores that are set aside for one task.
pub(super) struct GangReservation {
    node: usize,
    /// How many of its blocks have no cores yet.
    lacking: usize,
    /// By thread, the units that are reserved and have not been given their block.
    units: Vec<Vec<usize>>,
    posted: Vec<Posted>,
    /// When the last unit was reserved; after that, the latest dispatch.
    latest: u64,
}

impl Replay<'_> {
    /// What the gang that still lacks cores needs. No other task gets such cores meanwhile.
    pub(super) fn reserved(&self) -> Option<Needs> {
        let gang = self.gangs.iter().find(|gang| gang.lacking > 0)?;
        Some(self.plan.tasks[gang.node].needs)
    }

    /// Does one scheduler's part for each gang, its own next one included. Returns whether it
    /// dispatched.
    pub(super) fn serve_gangs(&mut self, thread: usize, units: &Units) -> bool {
        let has_moved = !self.gangs.is_empty() && self.reserve_and_post(thread, units);
        let is_free = self.reserved().is_none();
        let Some(node) = self.threads[thread].next_gang.take_if(|_| is_free) else {
            return has_moved;
        };
        self.gangs.push_back(GangReservation {
            node,
            lacking: self.states[node].blocks as usize,
            units: vec![Vec::new(); self.threads.len()],
            posted: Vec::new(),
            latest: 0,
        });
        self.wake(self.threads[thread].now);
        self.reserve_and_post(thread, units) | has_moved
    }

    fn reserve_and_post(&mut self, thread: usize, units: &Units) -> bool {
        let mut gangs = std::mem::take(&mut self.gangs);
        let mut has_moved = false;
        for gang in &mut gangs {
            let needs = self.plan.tasks[gang.node].needs;
            for &unit in &units[needs as usize] {
                if gang.lacking > 0
                    && self.has_room(needs, unit, 0)
                    && !gang.units[thread].contains(&unit)
                {
                    gang.units[thread].push(unit);
                    gang.lacking -= 1;
                    gang.latest = gang.latest.max(self.threads[thread].now);
                }
            }
            if gang.lacking > 0 {
                break;
            }
            for unit in std::mem::take(&mut gang.units[thread]) {
                let now = self.post(thread, gang.node, unit, &mut gang.posted);
                gang.latest = gang.latest.max(now);
                has_moved = true;
            }
        }
        gangs.retain(|gang| {
            let is_waiting = self.has_blocks_left(gang.node);
            if !is_waiting {
                self.start(gang.latest, &gang.posted);
                self.threads.iter_mut().for_each(|it| it.news_at = 0);
            }
            is_waiting
        });
        self.gangs = gangs;
        has_moved
    }
}
