//! A node's side: the caller's thread runs the root's requests, and another answers its pings.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::time::Duration;

use simpler_abi::POISON;
use simpler_capture::log::attributes::{ROLE, Role};
use simpler_host::guard::panic_message;
use simpler_host::sink::spans::Spans;
use simpler_host::{CallConfig, Error, Outcome, Result, lock, sink};

use super::NodeFunction;
use super::wire::{Link, Message, Received, Wire};
use crate::args::Access;
use crate::job::{JobRequest, Reply, TensorArgument, data_type};
use crate::run::closed;
use crate::scheduler::NETWORK;
use crate::{Args, Tensor, Worker};

const ROOT: usize = 0;
/// How soon a busy node notices that the root has left.
const GLANCE: Duration = Duration::from_millis(100);

/// A reply, and the tensors that go with it.
pub(super) type Answer = (Reply, Vec<Tensor>);

/// The channels between the caller's thread and the one that talks to the root.
pub(super) struct Ends {
    /// It closes when the root has left.
    requests: Receiver<Received>,
    pub(super) replies: Sender<Answer>,
}

/// Runs the thread that talks to the root, until that has left.
pub(super) fn talk(mut wire: Wire, joined: impl FnOnce(Ends)) {
    let (forward, requests) = mpsc::channel();
    let (replies, answers) = mpsc::channel();
    joined(Ends { requests, replies });
    let mut forward = Some(forward);
    while forward.is_some() || !wire.is_quiet() {
        if let (Ok((reply, tensors)), Some(_)) = (answers.try_recv(), &forward) {
            wire.send(ROOT, &Message::Reply(reply), tensors);
        }
        let Some(received) = wire.receive(|_, message| landing(message)) else {
            wire.pause();
            continue;
        };
        match (&received.message, &forward) {
            (Message::Ping, _) => wire.send(ROOT, &Message::Pong(sink::now().0), Vec::new()),
            (Message::Request(_), Some(forward)) => _ = forward.send(received),
            (Message::Goodbye, _) => {
                forward = None;
                wire.send(ROOT, &Message::Goodbye, Vec::new());
            }
            _ => {}
        }
    }
}

/// New tensors for those that a request's task reads.
fn landing(message: &Message) -> Result<Vec<Tensor>> {
    let Message::Request(request) = message else {
        return Ok(Vec::new());
    };
    let read = request.tensors.iter().filter(|it| it.access.reads());
    read.map(|it| Tensor::zeros(data_type(it.data_type)?, &it.shape))
        .collect()
}

/// Runs requests on `worker`. If that did not open, it is for the root to say so.
pub(super) fn serve(
    ends: Ends,
    link: &Link<Answer>,
    worker: Result<Worker>,
    functions: &[NodeFunction],
) {
    let worker = match worker {
        Ok(worker) => worker,
        Err(error) => return link.send((Err(error.into()), Vec::new())),
    };
    link.send((Ok(Vec::new()), Vec::new()));
    let has_root_left = || matches!(ends.requests.try_recv(), Err(TryRecvError::Disconnected));
    for received in &ends.requests {
        let run = AssertUnwindSafe(|| execute(&worker, functions, received, has_root_left));
        let result = catch_unwind(run).unwrap_or_else(|it| {
            let problem = format!("it panicked: {}", panic_message(&*it));
            Err(Error::invalid(problem))
        });
        link.send(match result {
            Ok((outcomes, written)) => (Ok(outcomes), written),
            Err(error) => (Err(error.into()), Vec::new()),
        });
    }
}

fn execute(
    worker: &Worker,
    functions: &[NodeFunction],
    received: Received,
    has_root_left: impl Fn() -> bool,
) -> Result<(Vec<Outcome>, Vec<Tensor>)> {
    let Message::Request(request) = received.message else {
        unreachable!("only requests are forwarded");
    };
    sink::set_log_level(request.log_level());
    if let Some(folder) = &request.settings.log_folder {
        worker.log_to(&CallConfig::default().in_folder(folder.clone()))?;
    }
    lock(&worker.shared.folders).follow(request.settings.session.as_ref())?;
    let function = (functions.iter().find(|it| it.0.name == request.name))
        .ok_or_else(|| Error::invalid("the node was not given a function of that name"))?;
    let args = args(&request, received.tensors)?;
    let accepted = Spans::open();
    let mut graph = worker.graph()?;
    if let Some(accepted) = accepted {
        let dispatch = &request.dispatch;
        let run = graph.run_id();
        let attributes = format_args!("{dispatch} {} child_run_id={run}", ROLE.is(Role::Child));
        let time = received.seen..accepted;
        Spans::on_this_thread().push(NETWORK.accept, time, dispatch.tag(), &attributes);
    }
    (function.1)(&mut graph, &args, &request.settings.config)?;
    let run = graph.finish();
    while !run.wait_timeout(GLANCE) {
        if has_root_left() {
            return Err(closed());
        }
    }
    Ok((run.wait()?, args.those(Access::writes)))
}

/// A new output, so that what the node's tasks leave out fails comparisons.
fn poisoned(output: &TensorArgument) -> Result<Tensor> {
    let tensor = Tensor::zeros(data_type(output.data_type)?, &output.shape)?;
    tensor.with_bytes(|bytes| {
        let (pairs, odd) = bytes.as_chunks_mut();
        pairs.fill(POISON);
        odd.fill(POISON[0]);
    })?;
    Ok(tensor)
}

fn args(request: &JobRequest, received: Vec<Tensor>) -> Result<Args> {
    let mut received = received.into_iter();
    let args = request.scalars().fold(Args::new(), Args::raw_scalar);
    request.tensors.iter().try_fold(args, |args, it| {
        let tensor = match it.access.reads().then(|| received.next()).flatten() {
            Some(tensor) => tensor,
            None => poisoned(it)?,
        };
        let tensor = if it.access.writes() {
            tensor
        } else {
            tensor.read_only()
        };
        Ok((it.label.iter()).fold(args.with(&tensor, it.access), Args::label))
    })
}
