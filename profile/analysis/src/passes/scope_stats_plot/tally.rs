//! Pairs each scope's records as they come, and keeps only the peaks.

use crate::model::sort::ColdSort;
use std::collections::BTreeMap;

use simpler_abi::RINGS;
use simpler_capture::Provenance;
use simpler_capture::scope_stats::{Header, Record};

use super::series::Series;
use super::sizing::Sizing;
use super::{OpenScope, Peak, Resource, Site, Usage};

#[derive(Default)]
pub(crate) struct Tally {
    /// The begins of the open scopes, outermost first.
    stack: Vec<Record>,
    /// By ring and resource. The figures are in the order of [`Usage`].
    pub(crate) series: [[Series<3>; 3]; RINGS],
    peaks: [[Option<Peak>; 3]; RINGS],
    pub(crate) tensormap: Series<1>,
    /// The first scope at whose end the TensorMap was fullest.
    pub(super) tensormap_site: Option<String>,
    sites: BTreeMap<(String, usize), Site>,
    pub(super) unpaired: u64,
    pub(super) sizing: Sizing,
}

impl Tally {
    pub(crate) fn new(provenance: Provenance) -> Self {
        let mut tally = Self::default();
        tally.sizing.provenance = provenance;
        tally
    }

    pub(crate) fn add(&mut self, header: &Header, record: Record) {
        self.sizing.add(header, &record);
        while self
            .stack
            .pop_if(|open| open.depth > record.depth)
            .is_some()
        {
            self.unpaired += 1;
        }
        let begin = self.stack.pop_if(|open| open.depth == record.depth);
        match begin {
            Some(begin)
                if record.is_end && (&begin.site, begin.ring) == (&record.site, record.ring) =>
            {
                self.add_scope(header, begin, &record);
            }
            _ => {
                self.unpaired += u64::from(begin.is_some()) + u64::from(record.is_end);
                self.stack.extend((!record.is_end).then_some(record));
            }
        }
    }

    fn add_scope(&mut self, header: &Header, begin: Record, end: &Record) {
        let ring = usize::from(end.ring);
        let begun = Resource::ALL.map(|it| it.cursors(&begin));
        let site = self
            .sites
            .entry((begin.site, ring))
            .or_insert_with(|| Site {
                site: end.site.clone(),
                ring,
                scopes: 0,
                allocated: [0; 3],
                fullest: 0.0,
            });
        site.scopes += 1;
        if end.tensormap > self.tensormap.most()[0] {
            self.tensormap_site = Some(end.site.clone());
        }
        self.tensormap.push([end.tensormap]);
        for (index, resource) in Resource::ALL.into_iter().enumerate() {
            let [first_tail, first_head] = begun[index];
            let [tail, head] = resource.cursors(end);
            let high_water = head - first_tail;
            let allocated = head - first_head;
            let capacity = resource.capacity(header, ring);
            let series = &mut self.series[ring][index];
            if high_water > series.most()[0] {
                self.peaks[ring][index] = Some(Peak {
                    resource,
                    ring,
                    capacity,
                    most: Usage::default(),
                    site: end.site.clone(),
                    scope: series.len(),
                });
            }
            series.push([high_water, head - tail, allocated]);
            site.allocated[index] = site.allocated[index].max(allocated);
            site.fullest = site.fullest.max(fraction(high_water, capacity));
        }
    }

    pub(super) fn scopes(&self) -> u64 {
        self.tensormap.len()
    }

    pub(super) fn peaks(&self) -> Vec<Peak> {
        let complete = |peak: &Peak| {
            let [high_water, live_at_exit, allocated] =
                self.series[peak.ring][peak.resource as usize].most();
            Peak {
                most: Usage {
                    high_water,
                    live_at_exit,
                    allocated,
                },
                ..peak.clone()
            }
        };
        let mut peaks: Vec<_> = self
            .peaks
            .iter()
            .flatten()
            .flatten()
            .map(complete)
            .collect();
        peaks.cold_sort_by(|a, b| b.fullness().total_cmp(&a.fullness()));
        peaks
    }

    pub(super) fn sites(&self) -> Vec<Site> {
        let mut sites: Vec<_> = self.sites.values().cloned().collect();
        sites.cold_sort_by(|a, b| b.fullest.total_cmp(&a.fullest));
        sites
    }

    pub(super) fn open(&self) -> Vec<OpenScope> {
        let scope = |begin: &Record| OpenScope {
            site: begin.site.clone(),
            depth: begin.depth,
            ring: begin.ring,
        };
        self.stack.iter().map(scope).collect()
    }
}

impl Peak {
    /// The high water as a fraction of the capacity. Above 1, the scope reused what others freed.
    pub fn fullness(&self) -> f64 {
        fraction(self.most.high_water, self.capacity)
    }
}

pub(crate) fn fraction(used: u64, capacity: u64) -> f64 {
    if capacity == 0 {
        0.0
    } else {
        used as f64 / capacity as f64
    }
}
