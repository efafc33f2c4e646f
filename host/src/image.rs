//! The launch image: all that the host writes into the arena for one run.

use std::time::Duration;

use simpler_abi::{DeviceAddr, Layout, Mode, Nanos, RINGS, RunDescription, Scalar, Word};
use zerocopy::IntoBytes;

use crate::config::THREADS_SETTING;
use crate::environment::PMU_EVENT_TYPE;
use crate::registered::Loaded;
use crate::staging::Staged;
use crate::{CallConfig, DeviceInfo, Error, Result, Runtime, WorkerConfig};

/// The longest that a full record ring holds up a device thread.
const RECORD_PATIENCE: Duration = Duration::from_secs(1);

/// The part of a run's description that follows from the settings alone.
pub(crate) fn describe(
    info: &DeviceInfo,
    worker: &WorkerConfig,
    call: &CallConfig,
) -> Result<RunDescription> {
    let threads = call.aicpu_thread_num;
    let most = info.chip.aicpu_threads;
    if threads > most {
        let problem = format!(
            "is {threads}, but {} has {most} AICPU threads",
            info.platform
        );
        return Err(Error::config(THREADS_SETTING, problem));
    }
    let cycles = |time: Duration| {
        Nanos(time.as_nanos().try_into().unwrap_or(u64::MAX))
            .to_cycles(info.chip.counter_hz)
            .0
    };
    Ok(RunDescription {
        sync_base: info.sync_base,
        rings: call.runtime_env.sizes()?,
        scheduler_timeout: cycles(worker.scheduler_timeout),
        // One task can wait on several rings in turn, which must not pass for a stall.
        record_patience: cycles(RECORD_PATIENCE.min(worker.scheduler_timeout / 12)),
        record_capacity: worker.record_capacity,
        clusters: worker.clusters.unwrap_or(info.clusters),
        threads: if threads == 0 { most } else { threads },
        mode: match (worker.runtime, worker.serial_orchestration) {
            (Runtime::HostBuildGraph, _) => Mode::HostBuilt,
            (_, true) => Mode::Serial,
            (_, false) => Mode::Streamed,
        } as u32,
        swimlane_level: call.enable_chip_swimlane.into(),
        dep_gen: call.enable_dep_gen.into(),
        loose_order: worker.loose_order.into(),
        counter_hz: info.chip.counter_hz as u32,
        pmu: match call.enable_pmu {
            0 => 0,
            configured => PMU_EVENT_TYPE.read().unwrap_or(configured),
        },
        cores_read_pmu: info.chip.pmu.is_read_by_core.into(),
        dump_level: call.enable_dump_args,
        scope_stats: call.enable_scope_stats.into(),
        ..RunDescription::MINIMAL
    })
}

/// A run's layout, with the words that go before its `image_end`.
#[derive(Debug)]
pub(crate) struct Image {
    pub(crate) layout: Layout,
    words: Vec<u64>,
}

impl Image {
    /// Lays out `run` with its code and arguments.
    pub(crate) fn new(
        run: RunDescription,
        code: &Loaded,
        staged: &Staged,
        scalars: &[Scalar],
    ) -> Result<Self> {
        let run = RunDescription {
            orchestration: code.orchestration,
            kernels: code.table.len() as u32,
            tensors: staged.tensors.len() as u32,
            scalars: scalars.len() as u32,
            ..run
        };
        let layout = Layout::new(run)
            .ok_or_else(|| Error::device(format_args!("cannot lay out {run:?}")))?;
        let mut image = Self {
            words: vec![0; layout.image_end.0],
            layout,
        };
        image.put(image.layout.tensors, staged.tensors.as_bytes());
        image.put(image.layout.scalars, scalars.as_bytes());
        image.put(image.layout.kernels, code.table.as_bytes());
        Ok(image)
    }

    /// Adds the addresses of the memory that was allocated for this layout.
    pub(crate) fn place(&mut self, arena: DeviceAddr, heaps: [DeviceAddr; RINGS]) {
        let run = RunDescription {
            arena: arena.0,
            heaps: heaps.map(|heap| heap.0),
            ..self.layout.run
        };
        self.layout.run = run;
        self.put(Word(0), run.as_bytes());
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.words.as_bytes()
    }

    pub(crate) fn put(&mut self, at: Word, bytes: &[u8]) {
        self.words[at.0..].as_mut_bytes()[..bytes.len()].copy_from_slice(bytes);
    }
}
