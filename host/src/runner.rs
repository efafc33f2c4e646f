//! The `DeviceRunner`: prepares runs, in memory that it keeps from one to the next.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use simpler_abi::{Layout, Mode, RINGS, RunDescription};
use simpler_capture::log::attributes::{DISPATCH_ID, GENERATION, RUN_EPOCH, RUN_ID, SLOT_ID};
use simpler_capture::log::span_names as spans;

use crate::capture::{self, Capture};
use crate::device::{Allocation, CachedAllocation, Device};
use crate::findings::Submits;
use crate::host_graph::{Build, GraphMemory};
use crate::image::{self, Image};
use crate::markers::Markers;
use crate::run::{Prepared, Run};
use crate::sink::LogFile;
use crate::staging::{self, Arrival};
use crate::ticket_queue::DEPTH;
use crate::{
    Args, BackendFactory, CallConfig, CallableHandle, Error, Result, Usage, WorkerConfig, lock,
    timing_only,
};

const ARENA_PURPOSE: &str = "the rings, which --ring-task-window and --ring-dep-pool size";
const HEAP_PURPOSE: &str = "a ring's heap, which --ring-heap sizes";

/// Whom a run is for, as its markers say.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin<'a> {
    /// The run of the worker of several chips that sent it, or 0.
    pub run_id: u64,
    /// That worker's dispatch, or 0.
    pub dispatch_id: u64,
    /// The log files that get its markers.
    pub logs: &'a [Arc<LogFile>],
    /// Where its records go once they are written, if a session is about to analyse them.
    pub handover: Option<&'a Arc<Mutex<simpler_capture::Records>>>,
}

/// What a run uses while it is being prepared, and so cannot share with the one that executes.
#[derive(Debug, Default)]
struct Slot {
    /// How many runs have used it.
    generation: u64,
    staging: CachedAllocation,
    graph: GraphMemory,
}

/// The arena and heaps that runs share if they build their graph on the device.
#[derive(Debug, Default)]
struct Rings {
    arena: CachedAllocation,
    heaps: [CachedAllocation; RINGS],
}

/// Runs callables on one device.
#[derive(Debug)]
pub(crate) struct DeviceRunner {
    pub(crate) device: Arc<Device>,
    config: Arc<WorkerConfig>,
    rings: Mutex<Rings>,
    slots: [Mutex<Slot>; DEPTH],
}

impl DeviceRunner {
    pub(crate) fn open(platform: &dyn BackendFactory, config: &WorkerConfig) -> Result<Arc<Self>> {
        let backend = platform.open(config)?;
        config.check_clusters(backend.info().clusters)?;
        Ok(Arc::new(Self {
            device: Device::new(backend, config),
            config: Arc::new(config.clone()),
            rings: Default::default(),
            slots: Default::default(),
        }))
    }

    pub(crate) fn describe(&self, config: &CallConfig) -> Result<RunDescription> {
        config.validate()?;
        if self.config.timing_only && config.enable_dump_args != 0 {
            let problem =
                "computes no values, so --dump-args (enable_dump_args) has none to record";
            return Err(Error::config(timing_only::SETTING, problem));
        }
        image::describe(&self.device.info, &self.config, config)
    }

    /// Takes a place in the device's queue, and gets the run ready for its turn.
    pub(crate) fn prepare(
        &self,
        callable: &CallableHandle,
        args: &Args<'_>,
        arrival: Arrival,
        config: &CallConfig,
        origin: Origin<'_>,
    ) -> Result<Prepared> {
        static RUNS: AtomicU64 = AtomicU64::new(0);
        let description = self.describe(config)?;
        if config.has_diagnostics() {
            capture::prepare_folder(config)?;
        }
        let device = &self.device;
        let submission = self.device.submission();
        let open = device.keep_open()?;
        let ticket = device.queue.join();
        let inv = RUNS.fetch_add(1, Ordering::Relaxed) + 1;
        let mut slot = lock(&self.slots[ticket.slot]);
        slot.generation += 1;
        let mut markers = match config.only_adds_counters {
            // No reader of a log may count it as a round.
            true => Markers::default(),
            false => Markers::new(inv, callable.hid(), self.config.device_strace, origin.logs),
        };
        let identity = match markers.is_on() {
            true => format!(
                "{} {} {} {} {}",
                RUN_ID.is(origin.run_id),
                DISPATCH_ID.is(origin.dispatch_id),
                SLOT_ID.is(ticket.slot as u64),
                GENERATION.is(slot.generation),
                RUN_EPOCH.is(inv)
            ),
            false => String::new(),
        };
        let started = markers.open();

        let mut staged = staging::stage(args, device, &mut slot.staging, arrival)?;
        for &index in &self.config.scratch_inputs {
            if let Some(tensor) = (staged.tensors.get_mut(index)).filter(|it| it.address_space == 0)
            {
                tensor.is_read_only = 0;
                tensor.is_constant = 0;
            }
        }
        markers.close(spans::BIND_ARGS, started, "");

        let start = markers.open();
        let description = RunDescription {
            phases: markers.wants_device_phases().into(),
            guards: (device.info.simulation.is_some() && callable.callable().has_foreign_kernels())
                .into(),
            ..description
        };
        let code = callable.load(device, self.config.runtime)?;
        let lay_out = |run| Image::new(run, &code, &staged, &args.scalars);
        let mut capture = Capture::new(description, config, inv);
        capture.handover = origin.handover.cloned();
        let mut submits = Submits::default();
        let (image, arena, heaps, scheduler_reason) = if description.mode() == Mode::HostBuilt {
            let build = Build {
                device,
                config: &self.config,
                ticket: &ticket,
                submission,
                callable,
                args,
                staged: &staged,
                inv,
            };
            let built = match build.run(&mut slot.graph, &mut capture, description, lay_out) {
                Ok(built) => built,
                Err(error) => {
                    markers.close_run(started, &identity, Some(&error));
                    if config.has_diagnostics() {
                        capture.write_partial(&device.info, callable.callable(), &error);
                    }
                    return Err(error);
                }
            };
            submits = built.submits;
            (
                built.image,
                built.arena,
                vec![built.heap],
                built.scheduler_reason,
            )
        } else {
            let mut image = lay_out(description)?;
            let (arena, heaps) = self.reserve(&image.layout)?;
            image.place(arena.addr, std::array::from_fn(|ring| heaps[ring].addr));
            markers.close(spans::BIND_PREBUILT, start, "");
            (image, arena, heaps, None)
        };
        markers.close(spans::BIND, started, "");

        drop(slot);
        let callable = callable.clone();
        let config = config.clone();
        let run = Run {
            device: Arc::clone(device),
            worker_config: Arc::clone(&self.config),
            submission,
            callable,
            config,
            staged,
            image,
            arena,
            heaps,
            scheduler_reason,
            submits,
            _open: open,
        };
        Ok(Prepared {
            run,
            capture,
            markers,
            started,
            identity,
            ticket,
        })
    }

    fn reserve(&self, layout: &Layout) -> Result<(Arc<Allocation>, Vec<Arc<Allocation>>)> {
        let device = &self.device;
        let rings = &mut *lock(&self.rings);
        let arena =
            rings
                .arena
                .at_least(device, layout.end.bytes(), Usage::Sparse, ARENA_PURPOSE)?;
        let spread = layout.run.heap_spread();
        let usage = match spread {
            1 => Usage::Dense,
            _ => Usage::Sparse,
        };
        let heaps = (rings.heaps.iter_mut().zip(layout.run.rings))
            .map(|(heap, sizes)| heap.at_least(device, sizes.heap * spread, usage, HEAP_PURPOSE));
        Ok((arena, heaps.collect::<Result<_>>()?))
    }
}
