//! An open device, as its driver thread holds it: the sequence that opens it, and that of a run.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use simpler_abi::images::RunArgs;
use simpler_abi::{Chip, DeviceAddr, Nanos, RunDescription};
use simpler_cann_sys::acl;
use simpler_capture::swimlane::ClockReading;
use simpler_host::{DeviceInfo, Error, Result, Usage, WorkerConfig, sink};
use zerocopy::IntoBytes;

use crate::aicpu::Setup;
use crate::calls::Api;
use crate::images::ChipImages;
use crate::loader::{Checked, Loader};
use crate::owned::{Context, Event, Memory, Stream};
use crate::route::{CoreBinary, CpuFunction};
use crate::topology::{self, Windows};

/// The least that a wait gets, which is enough for CANN to collect a fault that has happened.
const SHORTEST_WAIT: Duration = Duration::from_millis(200);

/// A launch that has not been waited for.
#[derive(Debug)]
struct Flight {
    launched: Instant,
    /// Whether the AICPUs' stream, and the AICores', is still to be waited for.
    pending: [bool; 2],
    /// Freed meanwhile.
    parked: Vec<Memory>,
}

/// Fields drop in the order that CANN needs: streams, binaries, memory, and then the device.
#[derive(Debug)]
pub(crate) struct Session {
    aicpu_stream: Stream,
    core_stream: Stream,
    run_entry: CpuFunction,
    resident: Option<CoreBinary>,
    resident_image: Arc<[u8]>,
    flight: Option<Flight>,
    allocations: HashMap<DeviceAddr, (Memory, Usage)>,
    loader: Loader,
    _window_table: Memory,
    /// Mapped for the first run that counts.
    pmu_table: Option<Memory>,
    windows: Windows,
    pub(crate) context: Rc<Context>,
    pub(crate) info: DeviceInfo,
    /// All but the arena's address.
    args: RunArgs,
    stream_timeout: Duration,
}

/// The inputs for opening a device.
#[derive(Debug)]
pub(crate) struct Opening {
    pub(crate) chip: Chip,
    pub(crate) logical_id: u32,
    pub(crate) images: ChipImages,
    pub(crate) config: WorkerConfig,
    /// The longest wait for a launch that sets the AICPUs up.
    pub(crate) timeout: Duration,
}

impl Session {
    pub(crate) fn open(
        api: &Api,
        opening: &Opening,
        before_bootstrap: impl FnOnce(),
    ) -> Result<Self> {
        let &Opening {
            chip,
            logical_id,
            ref images,
            ref config,
            timeout,
        } = opening;
        let device = config.device.cast_signed();
        let context = Context::bind(api, device)?;
        set_op_timeout(&context, config)?;
        // The two programs wait for each other, so one stream would deadlock.
        let aicpu_stream = Stream::new(&context)?;
        let core_stream = Stream::new(&context)?;
        let cubes = core_stream.limit(acl::ACL_RT_DEV_RES_CUBE_CORE)?;
        let vectors = core_stream.limit(acl::ACL_RT_DEV_RES_VECTOR_CORE)?;
        let clusters = cubes.min(vectors / 2).min(chip.clusters);
        if clusters == 0 {
            let problem = format_args!(
                "NPU {device} offers {cubes} AICs and {vectors} AIVs, which is not one whole cluster"
            );
            return Err(Error::unavailable(problem));
        }
        // Before the bootstrap, so that a device that another program holds is left untouched.
        let windows = Windows::map(&context, &chip, logical_id)?;
        before_bootstrap();
        let setup = Setup {
            context: &context,
            stream: &aicpu_stream,
            timeout,
        };
        let (run_entry, cpus) = setup.install(images, logical_id)?;
        let cpus = topology::pool(api, &chip, logical_id, cpus)?;
        let window_table = Memory::holding(&context, windows.table.as_bytes())?;
        let sync_base = if chip == Chip::A5 {
            0
        } else {
            sync_base(&context)?
        };
        log::info!(
            "NPU {device} is logical device {logical_id}, with {clusters} clusters and the AICPUs {cpus:#x}"
        );
        let place = Chip::ALL
            .iter()
            .position(|it| *it == chip)
            .unwrap_or_default();
        Ok(Self {
            args: RunArgs {
                arena: 0,
                windows: window_table.addr().0,
                pmu_windows: 0,
                cpus,
                chip: place as u32,
                device: logical_id,
            },
            info: DeviceInfo {
                platform: chip.name,
                clock: "device",
                chip: chip.with_threads(cpus.count_ones()),
                clusters,
                sync_base,
                simulation: None,
            },
            aicpu_stream,
            core_stream,
            run_entry,
            resident: None,
            resident_image: Arc::clone(&images.resident),
            flight: None,
            allocations: HashMap::new(),
            loader: Loader::default(),
            _window_table: window_table,
            pmu_table: None,
            windows,
            context,
            stream_timeout: config.stream_timeout,
        })
    }

    pub(crate) fn allocate(&mut self, bytes: u64, usage: Usage) -> Result<DeviceAddr> {
        let memory = Memory::new(&self.context, bytes)?;
        let addr = memory.addr();
        self.allocations.insert(addr, (memory, usage));
        Ok(addr)
    }

    pub(crate) fn free(&mut self, addr: DeviceAddr) {
        // The AICPUs may still hold dirty lines of an arena, which would fall on whatever the host
        // next copied there. Arenas are outgrown rarely, so those wait until the device closes.
        let is_arena = matches!(self.allocations.get(&addr), Some((_, Usage::Sparse)));
        if is_arena && !self.info.chip.has_coherent_copies {
            return;
        }
        if let (Some((memory, _)), Some(flight)) =
            (self.allocations.remove(&addr), &mut self.flight)
        {
            flight.parked.push(memory);
        }
    }

    pub(crate) fn load(&mut self, code: Checked) -> Result<DeviceAddr> {
        self.loader.load(&self.context, code)
    }

    /// Poisons the device if a run is in flight, and returns any fault of it that CANN has kept back:
    /// to a query, a stream that has faulted is just busy.
    pub(crate) fn give_up(&self) -> Option<Error> {
        if self.flight.is_none() || self.context.health.poison().is_some() {
            return None;
        }
        self.context.health.set_poison(&"a run was given up on");
        let timeout = i64::from(acl::ACL_ERROR_RT_STREAM_SYNC_TIMEOUT);
        let waits = [&self.core_stream, &self.aicpu_stream].into_iter();
        let mut errors = waits.filter_map(|stream| stream.wait(SHORTEST_WAIT).err());
        errors.find(|error| matches!(error, Error::Driver { code, .. } if *code != timeout))
    }

    /// # Safety
    /// As for [`Backend::launch`](simpler_host::Backend::launch).
    pub(crate) unsafe fn launch(&mut self, run: &RunDescription) -> Result<()> {
        let is_a2a3 = self.info.chip.name == Chip::A2A3.name;
        // Only a stream that is newer than the code sheds the instructions that the cores have cached.
        if is_a2a3 && self.loader.has_new_kernel {
            self.core_stream = Stream::new(&self.context)?;
        }
        if run.pmu != 0 && self.pmu_table.is_none() {
            let table = self.windows.pmu_table(&self.info.chip)?;
            self.args.pmu_windows = self
                .pmu_table
                .insert(Memory::holding(&self.context, table.as_bytes())?)
                .addr()
                .0;
        }
        let resident = match &mut self.resident {
            Some(resident) => resident,
            none => none.insert(CoreBinary::load(&self.context, &self.resident_image)?),
        };
        self.loader.has_new_kernel = false;
        if is_a2a3 && run.pmu != 0 {
            let api = &self.context;
            api.pmu_channel.start(api, self.args.device);
        }
        self.flight = Some(Flight {
            launched: Instant::now(),
            pending: [true; 2],
            parked: Vec::new(),
        });
        let mut args = RunArgs {
            arena: run.arena,
            ..self.args
        };
        // SAFETY: the caller vouches for the arena, and the rest lasts as long as `self`. The cores
        // go first: in the other order their launch can stall for seconds, and fail.
        unsafe {
            resident.launch(&self.core_stream, run.clusters, run.arena)?;
            self.run_entry.launch(
                &self.aicpu_stream,
                args.cpus.count_ones(),
                args.as_mut_bytes(),
            )
        }
    }

    /// Whether the run has ended. Once it is overdue, this has CANN say so.
    pub(crate) fn poll(&mut self) -> Result<bool> {
        let Some(flight) = &mut self.flight else {
            return Ok(true);
        };
        let left = self
            .stream_timeout
            .saturating_sub(flight.launched.elapsed());
        for (pending, stream) in flight
            .pending
            .iter_mut()
            .zip([&self.aicpu_stream, &self.core_stream])
        {
            if *pending && (stream.is_complete()? || left.is_zero()) {
                stream.wait(left.max(SHORTEST_WAIT))?;
                *pending = false;
            }
        }
        if flight.pending == [false; 2] {
            self.flight = None;
            self.context.pmu_channel.stop(&self.context);
        }
        Ok(self.flight.is_none())
    }

    pub(crate) fn read_clock(&self) -> Result<ClockReading> {
        let event = Event::new(&self.context)?;
        let before = sink::now();
        event.stamp(&self.aicpu_stream)?;
        let after = sink::now();
        let raw = event.micros()?;
        let cycles = Nanos(raw.saturating_mul(1000)).to_cycles(self.info.chip.counter_hz);
        Ok(ClockReading {
            before,
            raw,
            cycles,
            after,
        })
    }
}

fn set_op_timeout(context: &Context, config: &WorkerConfig) -> Result<()> {
    let wanted = config.op_timeout.as_micros().try_into().unwrap_or(u64::MAX);
    // SAFETY: the pointer is to a local.
    let granted = context.get("aclrtSetOpExecuteTimeOutV2", |acl, granted| unsafe {
        (acl.aclrtSetOpExecuteTimeOutV2)(wanted, granted)
    })?;
    let granted = Duration::from_micros(granted);
    if granted < config.op_timeout {
        log::warn!(
            "CANN grants an op timeout of only {granted:.1?} and not {:?}; a longer run will be stopped",
            config.op_timeout
        );
    } else if granted >= config.stream_timeout {
        log::warn!(
            "CANN made the op timeout {granted:.1?}, so a stall may not be reported by the timeout that knows most"
        );
    }
    Ok(())
}

fn sync_base(context: &Context) -> Result<u64> {
    // SAFETY: the pointer is to a local.
    let base: *mut std::ffi::c_void = context
        .get("aclrtGetHardwareSyncAddr", |acl, base| unsafe {
            (acl.aclrtGetHardwareSyncAddr)(base)
        })?;
    Ok(base.addr() as u64)
}
