//! Levels 3 and 4: shares a job out among chips, and checks each round in a SUB task.
//!
//! A workload that can be cut by rows is. Any other runs whole on every chip, and each copy of its
//! result is checked.

use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow};
use simpler_host::{Direction, lock};

use super::checker::Checker;
use super::request::Request;
use super::rounds::{Ran, Rounds};
use crate::case::{Case, Job};
use crate::meter::Meter;
use crate::node::{Args, ChipFunction, Config, Graph, Routine, RunHandle};
use crate::node::{SubArgs, SubFunction, Tensor, Worker};
use crate::observer::Observer;
use crate::{Callable, DataType, Outcome, Platform};

/// A worker, and the function that its children run.
pub(super) struct Chips {
    pub(super) worker: Worker,
    function: Box<dyn Routine>,
    cut: Cut,
    chips: usize,
}

/// The inputs that are cut by rows as the outputs are. With none, each output has a further first
/// dimension, with a copy for each chip.
#[derive(Clone, Copy)]
struct Cut(&'static [usize]);

impl Cut {
    fn makes_copies(self) -> bool {
        self.0.is_empty()
    }

    /// The arguments of each of `parts` children.
    fn members(self, args: &Args, parts: usize, are_chips: bool) -> crate::Result<Vec<Args>> {
        let member = |part: usize| {
            let mut member = args.clone();
            for (index, whole) in args.tensors().iter().enumerate() {
                if args.is_written(index) || self.0.contains(&index) {
                    let rows = whole.shape()[0];
                    let mut own = whole.rows(rows * part / parts..rows * (part + 1) / parts)?;
                    if are_chips && self.makes_copies() {
                        own = own.view(0, own.data_type(), &own.shape()[1..])?;
                    }
                    member = member.replace(index, &own);
                }
            }
            Ok(member)
        };
        (0..parts).map(member).collect()
    }
}

impl Chips {
    /// Opens the chips. On an MPI rank other than the first it serves that one, and gives nothing.
    pub(super) fn open(
        case: &Case,
        platform: Platform,
        callable: Callable,
        request: &Request,
        observer: &dyn Observer,
    ) -> Result<Option<Self>> {
        let mut config = Config::default();
        config.devices.clone_from(&request.devices);
        config.chip = request.worker.clone();
        let cut = Cut(case.inputs_cut_by_rows());
        let chips = config.devices.len();
        let function = ChipFunction::new(callable)?;
        #[cfg(feature = "mpi")]
        if request.level == 4 {
            let function =
                crate::node::NodeFunction::new(case.name(), move |graph, args, config| {
                    let members = cut.members(args, chips, true)?;
                    graph.submit_group(&function, members.into_iter().enumerate(), config)
                });
            let worker = Worker::with_nodes(platform, config, std::slice::from_ref(&function))?;
            return Ok(worker.map(|worker| Self {
                chips: chips * worker.children(),
                function: Box::new(function),
                worker,
                cut,
            }));
        }
        Ok(Some(Self {
            worker: observer.stage("opening chips", |_| Worker::with_config(platform, config))?,
            function: Box::new(function),
            cut,
            chips,
        }))
    }

    /// How the work is shared out.
    pub(super) fn describe(&self, request: &Request) -> String {
        let devices = Vec::from_iter(request.devices.iter().map(u32::to_string)).join(",");
        let hosts = match request.level {
            4 => format!(" on each of {} nodes", self.worker.children()),
            _ => String::new(),
        };
        let share = match self.cut.makes_copies() {
            true => "each runs the whole workload",
            false => "each computes a share of the rows",
        };
        format!("{devices}{hosts}: {share}")
    }

    /// Runs the rounds, each of which is built behind the one before.
    pub(super) fn run(
        self,
        rounds: &Rounds<'_>,
        mut job: Job,
        observer: &mut dyn Observer,
    ) -> Result<Ran> {
        let request = rounds.request;
        let copies = self.cut.makes_copies().then_some(self.chips);
        let (args, resets) = share(&mut job, copies, request.checks)?;
        let state = Arc::new(Mutex::new(Some((job, Checker::new(request)))));
        let reset = SubFunction::new("reset", reset);
        let members = (self.cut).members(&args, self.worker.children(), request.level == 3)?;
        let submit = |graph: &mut Graph, is_first: bool| {
            for args in resets.iter().filter(|_| !is_first) {
                graph.submit_sub(&reset, args.clone())?;
            }
            let members = members.iter().cloned().enumerate();
            graph.submit_group(&*self.function, members, &request.call)
        };
        let build = |graph: &mut Graph, round: u32| {
            rounds.begin(Some(round));
            submit(graph, round == 0)?;
            if request.checks || round + 1 == request.rounds && !request.worker.timing_only {
                let name = if request.checks { "check" } else { "gather" };
                let gather = gather(name, Arc::clone(&state), round, copies.unwrap_or(1));
                graph.submit_sub(&gather, outputs(&args)?)?;
            }
            Ok(())
        };
        let outcomes = observer.stage("running", |_| self.rounds(request.rounds, build));
        let (job, checker) = (lock(&state).take()).ok_or_else(|| anyhow!("the job is lost"))?;
        // The last round was not gathered if a task failed.
        if outcomes.is_ok() {
            rounds.saves.write(&job, observer)?;
            let repeat = || self.worker.run(|graph| submit(graph, false)).map(drop);
            rounds.take_counters(observer, repeat)?;
        }
        Ok(Ran {
            outcomes,
            checked: checker.finish(),
        })
    }

    fn rounds(
        &self,
        rounds: u32,
        build: impl Fn(&mut Graph, u32) -> crate::Result<()>,
    ) -> crate::Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        let mut earlier = None::<RunHandle>;
        for round in 0..rounds {
            let mut graph = self.worker.graph()?;
            build(&mut graph, round)?;
            match earlier.replace(graph.finish()).map(RunHandle::wait) {
                Some(Err(error)) => {
                    drop(earlier.map(RunHandle::wait));
                    return Err(error);
                }
                ended => outcomes.extend(ended.transpose()?.and_then(as_one)),
            }
        }
        outcomes.extend(earlier.map(RunHandle::wait).transpose()?.and_then(as_one));
        Ok(outcomes)
    }
}

/// The tasks of all chips, in the time of the slowest.
fn as_one(chips: Vec<Outcome>) -> Option<Outcome> {
    chips.into_iter().reduce(|mut all, chip| {
        all.tasks += chip.tasks;
        all.kernel_tasks += chip.kernel_tasks;
        all.run_time = all.run_time.max(chip.run_time);
        all.virtual_time = all.virtual_time.max(chip.virtual_time);
        all.kernel_time += chip.kernel_time;
        all.cpu_kernel_time += chip.cpu_kernel_time;
        all.guessed_kernel_time += chip.guessed_kernel_time;
        all.write_time = all.write_time.max(chip.write_time);
        all.lost_records += chip.lost_records;
        all.findings.extend(chip.findings);
        all
    })
}

fn bytes_of(tensor: &Tensor) -> crate::Result<Tensor> {
    tensor.view(0, DataType::Uint8, &[tensor.byte_len()])
}

fn fill(copies: &mut [u8], with: &[u8]) {
    (copies.chunks_mut(with.len().max(1))).for_each(|copy| copy.copy_from_slice(with));
}

/// The job's arguments in shared memory, and those of a [`reset`] for each tensor that is both read
/// and written. If rounds are checked, the other outputs are reset too, or one could pass on the
/// result of the round before.
fn share(job: &mut Job, copies: Option<usize>, checks: bool) -> crate::Result<(Args, Vec<Args>)> {
    let add = |args: Args, &(data_type, bits)| args.scalar_bits(data_type, bits);
    let mut args = job.scalars.iter().fold(Args::new(), add);
    let mut resets = Vec::new();
    for given in &mut job.tensors {
        given.reset();
        let direction = given.direction;
        let bytes = given.array.bytes();
        let copies = copies.filter(|_| direction != Direction::In);
        let shape = [copies.as_slice(), &given.shape].concat();
        let tensor = match given.is_left_out {
            true => Tensor::sparse(given.array.data_type(), &shape)?,
            false => Tensor::zeros(given.array.data_type(), &shape)?,
        };
        if !given.is_left_out {
            tensor.with_bytes(|to| fill(to, bytes))?;
        }
        let is_reset = direction == Direction::InOut || direction == Direction::Out && checks;
        if is_reset && !given.is_left_out {
            let first = Tensor::from_slice(bytes, &[bytes.len()])?;
            resets.push(Args::new().input(&first).output(&bytes_of(&tensor)?));
        }
        args = match direction {
            Direction::In => args.input(&tensor),
            Direction::Out => args.output(&tensor),
            Direction::InOut => args.inout(&tensor),
        };
        if job.has_labels {
            args = args.label(&given.name);
        }
    }
    Ok((args, resets))
}

fn reset(args: &SubArgs<'_>) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    fill(args.output(1)?, args.input(0)?);
    Ok(())
}

/// The bytes of each tensor that `args` writes, as inputs.
fn outputs(args: &Args) -> crate::Result<Args> {
    let mut written = (args.tensors().iter().enumerate()).filter(|(at, _)| args.is_written(*at));
    written.try_fold(Args::new(), |all, (_, it)| Ok(all.input(&bytes_of(it)?)))
}

type Gathered = Mutex<Option<(Job, Checker)>>;

/// Copies the [`outputs`] of `round` into the job and checks them. It stops at a copy that is wrong.
fn gather(name: &str, state: Arc<Gathered>, round: u32, copies: usize) -> SubFunction {
    SubFunction::new(name, move |args| {
        let mut state = lock(&state);
        let (job, checker) = state.as_mut().ok_or("the job is lost")?;
        for copy in 0..copies {
            let outputs = job
                .tensors
                .iter_mut()
                .filter(|it| it.direction != Direction::In);
            for (index, output) in outputs.enumerate() {
                let to = output.array.bytes_mut();
                to.copy_from_slice(&args.input::<u8>(index)?[copy * to.len()..][..to.len()]);
            }
            let chip = (copies > 1).then_some(copy);
            checker.check(job, round, chip, &Meter::default());
            if !checker.wants_more() {
                break;
            }
        }
        Ok(())
    })
}
