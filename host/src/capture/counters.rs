//! From PMU and scope records to their files.

use std::path::Path;

use simpler_abi::pmu::Group;
use simpler_abi::record::{PmuRecord, ScopeRecord};
use simpler_abi::{CoreId, TaskId};
use simpler_capture::{pmu, scope_stats};

use super::Capture;
use crate::{DeviceInfo, Result};

impl Capture {
    /// Writes the counters, and returns how many rows the file lacks.
    pub(super) fn write_pmu(&mut self, path: &Path, info: &DeviceInfo) -> Result<u64> {
        let lost = self.dispatchers.iter().map(|it| it.pmu.lost()).sum();
        let width = self.run.width();
        let columns: Vec<_> = Group::of(self.run.pmu)
            .into_iter()
            .flat_map(|group| group.columns(&info.chip))
            .collect();
        let row = |thread: u32, record: PmuRecord| pmu::Row {
            thread,
            core: record.core,
            task: TaskId::from_bits(record.task),
            kernel: record.kernel,
            kind: width.kind(CoreId(record.core)),
            total_cycles: record.counts.total,
            counters: std::array::from_fn(|column| {
                let (counter, event) = columns.get(column)?;
                (info.simulation.is_none() || event.model.is_some())
                    .then(|| record.counts.counters[*counter].into())
            }),
        };
        let rows = (0..)
            .zip(&mut self.dispatchers)
            .flat_map(|(thread, it)| it.pmu.take().map(move |record| Ok(row(thread, record?))));
        let names: Vec<_> = columns.iter().map(|(_, event)| event.name).collect();
        Ok(pmu::write(path, &names, self.run.pmu, rows).map(|()| lost)?)
    }

    /// Writes the scopes, and returns how many records the file lacks.
    pub(super) fn write_scopes(&mut self, path: &Path, fatal: bool) -> Result<u64> {
        let scopes = &mut self.orchestration.scopes;
        let rings = self.run.rings;
        let header = scope_stats::Header {
            fatal,
            dropped: scopes.lost(),
            total: scopes.produced(),
            task_window_max: rings.map(|ring| ring.window),
            heap_max: rings.map(|ring| ring.heap),
            dep_pool_max: rings.map(|ring| ring.dep_pool),
            tensormap_max: 0,
        };
        let records = scopes.take().map(|record| record.map(scope));
        Ok(scope_stats::write(path, &header, records).map(|()| header.dropped)?)
    }
}

fn scope(record: ScopeRecord) -> scope_stats::Record {
    let [task_window, heap, dep_pool] = record.cursors;
    scope_stats::Record {
        site: match record.file.as_str() {
            "" => scope_stats::ROOT_SITE.to_owned(),
            file => format!("{file}:{}", record.line),
        },
        is_end: record.is_end != 0,
        depth: record.depth,
        ring: record.ring,
        task_window,
        heap,
        dep_pool,
        tensormap: record.tensormap,
        late_rings: record.late_rings,
    }
}
