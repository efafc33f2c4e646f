//! The parent's side of a chip: it posts jobs, watches the process, and replaces it.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

use simpler_host::process::describe_exit;
use simpler_host::{Error, Result, lock, sink};

use super::mailbox::{Handshake, State};
use super::process::Process;
use crate::Config;
use crate::job::{Job, JobRequest, Reply, Route};
use crate::scheduler::{Endpoint, Inbox, News, TICKS};

/// So many processes in a row may be killed while they start, before the chip's tasks fail.
const STARTS: u32 = 3;

/// How a process ended.
#[derive(Clone, Debug)]
struct Loss {
    pid: u32,
    signal: Option<i32>,
    what: String,
}

#[derive(Debug)]
struct Live {
    process: Arc<Process>,
    is_ready: bool,
    posted: u32,
    heartbeats: u32,
    silent_ticks: u32,
    /// The tick at which it was killed for its silence.
    killed_at: Option<u32>,
}

#[derive(Debug)]
enum Life {
    /// The next job starts a process.
    Absent,
    Live(Live),
    /// None could be started, so jobs fail until the run ends.
    Broken(Loss),
}

#[derive(Debug)]
pub(crate) struct Chip {
    rank: usize,
    handshake: Handshake,
    command: Vec<OsString>,
    timeout: Duration,
    inbox: Arc<Inbox>,
    pid: Arc<AtomicU32>,
    life: Life,
    failed_starts: u32,
}

/// Starts a process for each device, and waits until all are ready.
pub(crate) fn start_all(platform: &str, config: &Config, inbox: &Arc<Inbox>) -> Result<Vec<Chip>> {
    let new = |rank| Chip::new(rank, platform, config, inbox);
    let mut chips: Vec<_> = (0..config.devices.len()).map(new).collect();
    let tick = config.child_timeout / TICKS;
    let mut ticked = Instant::now();
    loop {
        let seen = inbox.event_count().count();
        let mut are_ready = true;
        for chip in &mut chips {
            chip.poll(None);
            are_ready &= chip.get_ready();
            if let Life::Broken(loss) = &chip.life {
                return Err(chip.error(loss));
            }
        }
        if are_ready {
            return Ok(chips);
        }
        inbox.event_count().sleep(seen, Some(tick));
        if ticked.elapsed() >= tick {
            chips.iter_mut().for_each(Chip::tick);
            ticked = Instant::now();
        }
    }
}

impl Chip {
    fn new(rank: usize, platform: &str, config: &Config, inbox: &Arc<Inbox>) -> Self {
        let mut handshake = Handshake {
            platform: platform.to_owned(),
            config: config.chip.clone(),
            log_level: 0,
            event_count: inbox.event_count_place(),
            pulse: config.child_timeout / TICKS,
        };
        handshake.config.device = config.devices[rank];
        Self {
            rank,
            handshake,
            command: config.child_command.clone(),
            timeout: config.child_timeout,
            inbox: Arc::clone(inbox),
            pid: Arc::default(),
            life: Life::Absent,
            failed_starts: 0,
        }
    }

    pub(crate) fn pid(&self) -> Arc<AtomicU32> {
        Arc::clone(&self.pid)
    }

    fn error(&self, loss: &Loss) -> Error {
        let device = self.handshake.config.device;
        Error::child_lost(self.rank, device, loss.pid, loss.signal, &loss.what)
    }

    fn start(&mut self) -> Life {
        self.handshake.log_level = sink::log_level() as u8;
        match Process::start(&self.command, &self.handshake, &self.inbox, &self.pid) {
            Ok(process) => Life::Live(Live {
                process,
                is_ready: false,
                posted: 0,
                heartbeats: 0,
                silent_ticks: 0,
                killed_at: None,
            }),
            Err(error) => Life::Broken(Loss {
                pid: 0,
                signal: None,
                what: format!("did not start: {error}"),
            }),
        }
    }

    /// Decides what follows a process that has gone.
    fn handle_loss(&mut self, mut loss: Loss, live: &Live) -> Loss {
        let frame = &live.process.mailbox().frames[0];
        if live.is_ready {
            log::warn!("{}; it will be replaced", self.error(&loss));
            self.failed_starts = 0;
            return loss;
        }
        self.failed_starts += 1;
        loss.what = match frame.is(State::Replied).then(|| frame.receive::<Reply>()) {
            Some(Ok(Err(failure))) => format!("cannot open its device: {}", failure.message),
            _ => format!("{} before it was ready", loss.what),
        };
        if loss.signal.is_none() || live.killed_at.is_some() || self.failed_starts >= STARTS {
            self.life = Life::Broken(loss.clone());
            self.failed_starts = 0;
        }
        loss
    }
}

impl Live {
    /// How the process ended, if it has or will not.
    fn loss(&self, timeout: Duration) -> Option<Loss> {
        let is_stuck = (self.killed_at).is_some_and(|at| self.silent_ticks >= at + TICKS);
        let exit = self.process.child.exit();
        let signal = exit.and_then(|exit| exit.as_ref().ok()?.signal());
        let mut what = match exit {
            None if !is_stuck => return None,
            None => "has not exited on signal 9 (SIGKILL), so its memory stays reserved".to_owned(),
            Some(exit) => describe_exit(exit),
        };
        if let Some(ticks) = self.killed_at {
            what = format!("hung for {:?} and {what}", timeout / TICKS * ticks);
        }
        let pid = self.process.child.pid();
        Some(Loss { pid, signal, what })
    }

    fn reply(&mut self, active: Option<usize>) -> Option<Reply> {
        let frames = &self.process.mailbox().frames;
        // A child can answer before the thread that started it has recorded its pid.
        let has_started = || self.process.child.pid() != 0;
        if !self.is_ready && frames[0].is(State::Replied) && has_started() {
            self.is_ready = matches!(frames[0].receive::<Reply>(), Ok(Ok(_)));
            if self.is_ready {
                frames[0].set(State::Idle);
            }
        }
        let slot = active.filter(|&slot| frames[slot].is(State::Replied))?;
        let reply = frames[slot].receive().unwrap_or_else(|it| Err(it.into()));
        frames[slot].set(State::Idle);
        lock(&self.process.pinned)[slot].clear();
        Some(reply)
    }
}

impl Endpoint for Chip {
    fn route(&self) -> Route {
        Route::Chip(self.rank)
    }

    fn get_ready(&mut self) -> bool {
        if matches!(self.life, Life::Absent) {
            self.life = self.start();
        }
        !matches!(&self.life, Life::Live(live) if !live.is_ready)
    }

    fn can_prepare(&self) -> bool {
        matches!(&self.life, Life::Live(live) if live.is_ready)
    }

    fn post(&mut self, request: JobRequest, job: &Job) {
        let Life::Live(live) = &mut self.life else {
            return self.inbox.event_count().notify();
        };
        let slot = request.dispatch.slot;
        let tensors = job.args.tensors().iter();
        lock(&live.process.pinned)[slot]
            .extend(tensors.chain(&job.program.serialized_callable).cloned());
        let frame = &live.process.mailbox().frames[slot];
        frame
            .is_active
            .store(!request.dispatch.prepare_only, Relaxed);
        frame.turn.store(live.posted, Relaxed);
        match frame.send(&request, State::Posted) {
            Ok(()) => {
                live.posted = live.posted.wrapping_add(1);
                frame.event_count.notify();
            }
            Err(error) => {
                _ = frame.send(&Reply::Err(error.into()), State::Replied);
                self.inbox.event_count().notify();
            }
        }
    }

    fn activate(&mut self, slot: usize) {
        if let Life::Live(live) = &self.life {
            let frame = &live.process.mailbox().frames[slot];
            frame.is_active.store(true, Release);
            frame.event_count.notify();
            if frame.is(State::Replied) {
                self.inbox.event_count().notify();
            }
        }
    }

    fn poll(&mut self, active: Option<usize>) -> Option<News> {
        let live = match &mut self.life {
            Life::Absent => return None,
            Life::Live(live) => live,
            Life::Broken(loss) => {
                let loss = active.map(|_| loss.clone())?;
                let error = self.error(&loss);
                let may_resend = false;
                return Some(News::Lost { error, may_resend });
            }
        };
        // In this order, so that a process's last reply is never missed.
        let loss = live.loss(self.timeout);
        let reply = live.reply(active);
        if let Some(reply) = reply {
            loss.inspect(|_| self.inbox.event_count().notify());
            return Some(News::Replied(reply));
        }
        let loss = loss?;
        let Life::Live(live) = std::mem::replace(&mut self.life, Life::Absent) else {
            return None;
        };
        let frames = &live.process.mailbox().frames;
        let may_resend =
            live.killed_at.is_none() && active.is_some_and(|it| frames[it].is(State::Posted));
        let loss = self.handle_loss(loss, &live);
        let error = self.error(&loss);
        Some(News::Lost { error, may_resend })
    }

    fn tick(&mut self) {
        let Life::Live(live) = &mut self.life else {
            return;
        };
        let heartbeats = live.process.mailbox().heartbeats.load(Relaxed);
        let has_beaten = std::mem::replace(&mut live.heartbeats, heartbeats) != heartbeats;
        let is_alive = has_beaten && live.killed_at.is_none();
        live.silent_ticks = if is_alive { 0 } else { live.silent_ticks + 1 };
        // Until its first sign of life it may be an interpreter that is loading.
        let limit = match heartbeats {
            0 if !live.is_ready => self.timeout.max(self.handshake.config.stream_timeout),
            _ => self.timeout,
        };
        if self.handshake.pulse * live.silent_ticks >= limit - limit / 1000 {
            live.killed_at.get_or_insert(live.silent_ticks);
            live.process.child.kill();
        }
        if live.killed_at.is_some() {
            self.inbox.event_count().notify();
        }
    }

    fn forgive(&mut self) {
        if matches!(self.life, Life::Broken(_)) {
            self.life = Life::Absent;
        }
    }

    /// An idle process closes its device; any other is killed.
    fn stop(&mut self) {
        let Life::Live(live) = &self.life else {
            return;
        };
        let mailbox = live.process.mailbox();
        mailbox.must_stop.store(true, SeqCst);
        mailbox
            .frames
            .iter()
            .for_each(|frame| frame.event_count.notify());
        if !live.is_ready || !mailbox.frames.iter().all(|frame| frame.is(State::Idle)) {
            live.process.child.kill();
        }
    }
}

impl Drop for Chip {
    fn drop(&mut self) {
        self.stop();
        if let Life::Live(Live { process, .. }) = &self.life {
            let has_exited =
                || (self.inbox.event_count()).wait(self.timeout, || process.child.exit().is_some());
            let start = Instant::now();
            let limit = self.handshake.allow_for_npu(self.timeout);
            let heartbeats = || process.mailbox().heartbeats.load(Relaxed);
            let mut seen = heartbeats();
            while !has_exited() {
                let before = std::mem::replace(&mut seen, heartbeats());
                if seen == before || start.elapsed() >= limit {
                    process.child.kill();
                    has_exited();
                    return;
                }
            }
        }
    }
}
