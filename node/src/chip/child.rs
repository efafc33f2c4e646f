//! A chip's process: one thread for each frame of its mailbox, and a heartbeat.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{process, thread};

use simpler_abi::Nanos;
use simpler_capture::log::attributes::{ROLE, Role};
use simpler_capture::nodes::{DispatchIdentity, VERSION};
use simpler_capture::{CaptureDir, CaptureFile};
use simpler_host::process::serialized;
use simpler_host::recording::copy_capture;
use simpler_host::sink::spans::Spans;
use simpler_host::sink::{LogFile, WithSpans};
use simpler_host::timing_only::is_bulk;
use simpler_host::{
    Args, CallableHandle, Origin, Outcome, Result, Worker, WorkerConfig, lock, sink,
};

use super::mailbox::{Frame, Handshake, Mailbox, State};
use crate::abort_on_panic;
use crate::args::Access;
use crate::event_count::EventCount;
use crate::job::{JobRequest, Reply, Route, TensorArgument, data_type, fit, garbled};
use crate::memory::{Inherited, Place, write_changes};
use crate::scheduler::NODE;

/// Opens a chip of the platform with this name.
pub(crate) type OpenChip = fn(&str, WorkerConfig) -> Result<Worker>;

/// Serves the chip that this process was started for, whose mailbox is at `place`.
pub fn serve(place: &str, open: OpenChip) -> Result<()> {
    let place: Place = serde_json::from_str(place).map_err(garbled)?;
    let memory = Inherited::default();
    // SAFETY: the parent keeps a mailbox there until this process has exited.
    let mailbox: &Mailbox = unsafe { &*memory.find(place)?.cast() };
    let handshake: Handshake = mailbox.frames[0].receive()?;
    sink::set_log_level(sink::level_of(handshake.log_level));
    let child = Child {
        // SAFETY: as for the mailbox.
        parent: unsafe { &*memory.find(handshake.event_count)?.cast() },
        memory: &memory,
        mailbox,
        handshake,
        loading: Mutex::new(None),
        callables: Mutex::default(),
        logs: Mutex::default(),
        turn: AtomicU32::new(0),
        turn_passed: EventCount::default(),
    };
    let is_closed = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| abort_on_panic(|| child.beat(&is_closed)));
        abort_on_panic(|| child.work(open));
        is_closed.store(true, SeqCst);
        mailbox.event_count.notify();
    });
    Ok(())
}

/// The chip's copy of an untracked tensor.
struct Untracked {
    shared: *mut u8,
    before: Vec<u8>,
    after: Vec<u8>,
}

/// A log's folder, and the id of its session if it has one.
type LogName = (PathBuf, Option<u64>);

struct Child<'a> {
    memory: &'a Inherited,
    mailbox: &'a Mailbox,
    parent: &'a EventCount,
    handshake: Handshake,
    /// Since when it has been opening the device or loading code, which no other timeout covers.
    loading: Mutex<Option<Instant>>,
    /// By digest.
    callables: Mutex<HashMap<String, CallableHandle>>,
    /// Those that the latest request named.
    logs: Mutex<Vec<(LogName, Arc<LogFile>)>>,
    /// That of the first job which has not taken its place in the chip's line.
    turn: AtomicU32,
    turn_passed: EventCount,
}

impl Child<'_> {
    fn must_stop(&self) -> bool {
        self.mailbox.must_stop.load(SeqCst)
    }

    fn beat(&self, is_closed: &AtomicBool) {
        // Loading code may have to open the device again.
        let limit = (self.handshake).allow_for_npu(self.handshake.config.stream_timeout);
        loop {
            if lock(&self.loading).is_none_or(|since| since.elapsed() < limit) {
                self.mailbox.heartbeats.fetch_add(1, Relaxed);
            }
            if (self.mailbox.event_count).wait(self.handshake.pulse, || is_closed.load(SeqCst)) {
                return;
            }
        }
    }

    fn load<T>(&self, work: impl FnOnce() -> T) -> T {
        *lock(&self.loading) = Some(Instant::now());
        let result = work();
        *lock(&self.loading) = None;
        result
    }

    fn reply(&self, frame: &Frame, result: Result<Vec<Outcome>>) {
        let reply: Reply = result.map_err(Into::into);
        (frame.send(&reply, State::Replied)).expect("a reply fits its frame");
        self.parent.notify();
    }

    fn work(&self, open: OpenChip) {
        let [first, second] = &self.mailbox.frames;
        let worker =
            match self.load(|| open(&self.handshake.platform, self.handshake.config.clone())) {
                Ok(worker) => worker,
                Err(error) => return self.reply(first, Err(error)),
            };
        self.reply(first, Ok(Vec::new()));
        thread::scope(|scope| {
            scope.spawn(|| abort_on_panic(|| self.serve(second, &worker)));
            abort_on_panic(|| self.serve(first, &worker));
        });
    }

    fn serve(&self, frame: &Frame, worker: &Worker) {
        let mut spans = Spans::on_this_thread();
        loop {
            (frame.event_count).wait(Duration::MAX, || {
                frame.is(State::Posted) || self.must_stop()
            });
            if self.must_stop() {
                return;
            }
            let seen = sink::now();
            let turn = frame.turn.load(Relaxed);
            (self.turn_passed).wait(Duration::MAX, || self.turn.load(Acquire) == turn);
            let pass_turn = || {
                _ = (self.turn).compare_exchange(turn, turn.wrapping_add(1), Release, Relaxed);
                self.turn_passed.notify();
            };
            let result = frame.receive().and_then(|request| {
                let wait = || {
                    _ = (frame.event_count).wait(Duration::MAX, || frame.is_active.load(Acquire))
                };
                let begin = || {
                    frame.set(State::Started);
                    pass_turn();
                };
                self.execute(worker, &request, &mut spans, seen, wait, begin)
            });
            pass_turn();
            spans.flush();
            self.reply(frame, result);
        }
    }

    fn execute(
        &self,
        worker: &Worker,
        request: &JobRequest,
        spans: &mut Spans,
        seen: Nanos,
        wait: impl FnOnce(),
        begin: impl FnOnce(),
    ) -> Result<Vec<Outcome>> {
        let dispatch = &request.dispatch;
        let config = &request.settings.config;
        let logs = self.follow_log(request)?;
        let callable = self.callable(worker, request)?;
        let mut copies = self.copy_untracked(request)?;
        let args = self.args(request, &mut copies)?;
        if config.has_diagnostics() && !config.only_adds_counters {
            simpler_host::prepare_folder(config)?;
            identity(request, request.settings.capture).write(&config.output_prefix)?;
        }
        let device = self.handshake.config.device;
        let attributes = format_args!("{dispatch} {} device={device}", ROLE.is(Role::Child));
        let start = Spans::open().map(|_| seen);
        spans.close(NODE.accept, start, dispatch.tag(), attributes);
        let parent = Origin {
            handover: None,
            run_id: dispatch.job.run,
            dispatch_id: dispatch.number,
            logs: &logs,
        };
        let outcome = worker.run_for(parent, &callable, args, config, wait, begin);
        let copied = (request.settings.copy.iter()).try_for_each(|(folder, index)| {
            CaptureDir::at(folder).create()?;
            identity(request, *index).write(folder)?;
            copy_capture(&config.output_prefix, folder)
        });
        let mut outcome = outcome?;
        fit(&mut outcome.findings);
        copied?;
        for copy in copies {
            // SAFETY: it is a copy of those bytes, and the user keeps other tasks off what this writes.
            unsafe { write_changes(copy.shared, &copy.before, &copy.after) };
        }
        Ok(vec![outcome])
    }

    /// Takes on the request's log level, and opens the log files that it names in place of any others.
    fn follow_log(&self, request: &JobRequest) -> Result<Vec<Arc<LogFile>>> {
        sink::set_log_level(request.log_level());
        let settings = &request.settings;
        let own = settings.log_folder.iter().map(|it| (it.clone(), None));
        let session = settings.session.iter().filter(|it| it.logs_runs());
        let wanted =
            Vec::from_iter(own.chain(session.map(|it| (it.absolute.clone(), Some(it.id)))));
        let mut logs = lock(&self.logs);
        let log_in = |folder| CaptureDir::at(folder).path_of(CaptureFile::Log);
        logs.retain(|(name, log)| wanted.contains(name) && log.is_at(&log_in(name.0.clone())));
        for name in wanted {
            if logs.iter().any(|(open, _)| *open == name) {
                continue;
            }
            let spans = name.1.map_or(WithSpans::ByLevel, |_| WithSpans::Always);
            match LogFile::append_to(&log_in(name.0.clone()), spans) {
                Ok(log) => logs.push((name, log)),
                Err(error) if settings.config.has_diagnostics() => return Err(error),
                // The folder may have been deleted since the last capture.
                Err(_) => {}
            }
        }
        Ok(logs.iter().map(|(_, log)| Arc::clone(log)).collect())
    }

    fn callable(&self, worker: &Worker, request: &JobRequest) -> Result<CallableHandle> {
        let mut callables = lock(&self.callables);
        if let Some(known) = callables.get(&request.digest) {
            return Ok(known.clone());
        }
        let place = request
            .serialized_callable
            .ok_or_else(|| garbled("it has no code"))?;
        // SAFETY: the parent keeps the serialised callable unchanged until the reply, and packed it itself.
        let unpack = || unsafe { serialized::unpack(&*self.memory.find(place)?) };
        let handle = self.load(|| worker.register(unpack()?))?;
        callables.insert(request.digest.clone(), handle.clone());
        Ok(handle)
    }

    fn copy_untracked(&self, request: &JobRequest) -> Result<Vec<Untracked>> {
        let copy = |tensor: &TensorArgument| {
            let shared = self.memory.find(tensor.place)?;
            // SAFETY: the bytes are mapped, and the user keeps other tasks off those that this uses.
            let before = unsafe { (*shared).to_vec() };
            Ok(Untracked {
                shared: shared.cast(),
                after: before.clone(),
                before,
            })
        };
        let is_copied =
            |it: &&TensorArgument| it.access == Access::Untracked && !self.leaves_out(it);
        request.tensors.iter().filter(is_copied).map(copy).collect()
    }

    fn leaves_out(&self, tensor: &TensorArgument) -> bool {
        self.handshake.config.timing_only
            && data_type(tensor.data_type).is_ok_and(|it| is_bulk(it, tensor.place.len as u64))
    }

    fn args<'a>(&'a self, request: &JobRequest, copies: &'a mut [Untracked]) -> Result<Args<'a>> {
        let mut copies = copies.iter_mut();
        let mut args = Args::new();
        for scalar in request.scalars() {
            args = args.scalar_bits(data_type(scalar.data_type as u8)?, scalar.bits);
        }
        for tensor in &request.tensors {
            let bytes = self.memory.find(tensor.place)?;
            let shape = &tensor.shape;
            let data_type = data_type(tensor.data_type)?;
            // SAFETY: the task's edges keep other writers off what it reads, and all others off what
            // it writes once it is active. Nothing is written before then.
            args = unsafe {
                match tensor.access {
                    Access::Input => args.input_bytes(data_type, &*bytes, shape),
                    Access::Output => args.output_bytes(data_type, &mut *bytes, shape),
                    Access::InOut => args.inout_bytes(data_type, &mut *bytes, shape),
                    // Nothing reads it, and all that write it write the same poison.
                    Access::Untracked if self.leaves_out(tensor) => {
                        args.inout_bytes(data_type, &mut *bytes, shape)
                    }
                    Access::Untracked => {
                        let copy = copies.next().expect("each has a copy");
                        args.inout_bytes(data_type, &mut copy.after, shape)
                    }
                }
            };
            args = tensor.label.iter().fold(args, Args::label);
        }
        Ok(args)
    }
}

fn identity(request: &JobRequest, index: u64) -> DispatchIdentity {
    let dispatch = &request.dispatch;
    let job = request.dispatch.job;
    DispatchIdentity {
        schema_version: VERSION,
        run_id: job.run,
        task_slot: job.task as u64,
        group_index: job.member as u32,
        group_size: job.members as u32,
        chip_rank: match dispatch.route {
            Route::Chip(rank) => rank as u32,
            _ => 0,
        },
        local_capture_index: index,
        endpoint_dispatch_id: dispatch.number,
        pipeline_slot: dispatch.slot as u32,
        pipeline_generation: dispatch.generation,
        callable_digest: request.digest.clone(),
        host_pid: Some(process::id()),
    }
}
