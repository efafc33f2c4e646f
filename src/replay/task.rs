//! Finds the task to replay in a dump, and settles what it is given.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use simpler_abi::{MAX_TASK_SCALARS, MAX_TASK_TENSORS};
use simpler_analysis::text::counted;
use simpler_capture::args_dump::{Dump, Entry, Role};
use simpler_host::Callable;

use super::argument::{Argument, Origin};
use super::request::{Request, Restore};
use crate::case::Case;
use crate::observer::Usage;
use crate::{CoreKind, TaskId};

/// What a request says of the task.
pub(super) struct Wanted {
    program: Callable,
    /// All of its kernels, or none if any will do.
    kernels: BTreeSet<u16>,
    id: Option<TaskId>,
}

/// A task, with all that it needs to run alone.
pub(super) struct Replay {
    pub(super) program: Callable,
    pub(super) id: TaskId,
    /// The function ids for the AIC, AIV0 and AIV1.
    pub(super) lanes: [Option<u16>; 3],
    pub(super) blocks: u16,
    /// By slot: tensors, then scalars.
    pub(super) arguments: Vec<Argument>,
}

impl Wanted {
    pub(super) fn new(case: &Case, request: &Request) -> Result<Self> {
        let runtime = case.runtime().unwrap_or_default();
        let program = Callable::from(case.callable(request.simulator(), runtime)?);
        let all = || names(&program, program.kernels.iter().map(|kernel| kernel.id));
        let find = |text: &String| {
            let mut kernels = program.kernels.iter();
            let found = kernels.find(|it| *text == it.name || text.parse() == Ok(it.id));
            let problem = || format!("{} has no kernel {text:?}, only {}", program.name, all());
            found
                .map(|kernel| kernel.id)
                .ok_or_else(|| Usage(problem()))
        };
        if request.kernels.is_empty() && request.task.is_none() {
            let advice = "choose a task with --task-id, or with --func-id from";
            return Err(Usage(format!("{advice} {}", all())).into());
        }
        Ok(Self {
            kernels: request.kernels.iter().map(find).collect::<Result<_, _>>()?,
            program,
            id: request.task,
        })
    }

    /// An entry of the lowest task that matches.
    fn find<'a>(&self, dump: &'a Dump) -> Result<&'a Entry> {
        let set = |entry: &Entry| BTreeSet::from_iter(entry.kernels.iter().copied());
        let candidates = || {
            let entries = dump.entries.iter();
            entries.filter(|entry| self.id.is_none_or(|id| id == entry.task))
        };
        let matching = candidates().filter(|it| self.kernels.is_empty() || set(it) == self.kernels);
        if let Some(entry) = matching.min_by_key(|entry| entry.task) {
            return Ok(entry);
        }
        let path = dump.manifest.display();
        let task = self.id.map_or("task".to_owned(), |id| format!("task {id}"));
        let sets: BTreeSet<_> = candidates().map(set).collect();
        ensure!(!sets.is_empty(), "{path} has no {task}");
        let sets = sets.into_iter().map(|set| names(&self.program, set));
        bail!(
            "{path} has no {task} whose kernels are just {}; it has {}",
            names(&self.program, self.kernels.iter().copied()),
            sets.map(|set| format!("[{set}]"))
                .collect::<Vec<_>>()
                .join(", ")
        )
    }
}

fn names(program: &Callable, ids: impl IntoIterator<Item = u16>) -> String {
    let name = |id: u16| match program.kernels.iter().find(|kernel| kernel.id == id) {
        Some(kernel) => format!("{} ({id})", kernel.name),
        None => id.to_string(),
    };
    ids.into_iter().map(name).collect::<Vec<_>>().join(", ")
}

impl Replay {
    pub(super) fn new(dump: &Dump, wanted: &Wanted, request: &Request) -> Result<Self> {
        let first = wanted.find(dump)?;
        let id = first.task;
        let program = wanted.program.clone();
        let context = || format!("cannot replay task {id} of {}", dump.manifest.display());
        let lanes = lanes(&program, &first.kernels).with_context(context)?;
        let mut arguments = arguments(dump, id).with_context(context)?;
        apply_flags(&mut arguments, dump, request)?;
        Ok(Self {
            program,
            id,
            lanes,
            blocks: request.blocks.unwrap_or(first.block_num.max(1)),
            arguments,
        })
    }

    pub(super) fn tensors(&self) -> impl Iterator<Item = &Argument> {
        self.arguments.iter().filter(|it| it.entry.scalar.is_none())
    }
}

fn lanes(program: &Callable, kernels: &[u16]) -> Result<[Option<u16>; 3]> {
    ensure!(!kernels.is_empty(), "the dump names no kernel for it");
    let mut lanes = [None; 3];
    for &id in kernels {
        let kernel = program.kernels.iter().find(|kernel| kernel.id == id);
        let kernel = kernel.with_context(|| format!("{} has no kernel {id}", program.name))?;
        let fitting = if kernel.kind == CoreKind::Aic {
            0..1
        } else {
            1..3
        };
        let free = lanes[fitting].iter_mut().find(|lane| lane.is_none());
        *free.context("its kernels do not fit one cluster; is it of another workload?")? = Some(id);
    }
    Ok(lanes)
}

/// Each slot as it was before the task, or else after.
fn arguments(dump: &Dump, id: TaskId) -> Result<Vec<Argument>> {
    let mut slots = BTreeMap::new();
    for entry in dump.entries.iter().filter(|entry| entry.task == id) {
        let earliest = slots.entry(entry.index).or_insert(entry);
        if entry.stage < earliest.stage {
            *earliest = entry;
        }
    }
    if let Some(slot) = (0..).take(slots.len()).find(|it| !slots.contains_key(it)) {
        bail!(
            "the dump lacks its argument {slot}; record all with --dump-args (enable_dump_args) 2 or 3"
        );
    }
    let tensors = slots.values().take_while(|it| it.scalar.is_none()).count();
    ensure!(
        slots.values().skip(tensors).all(|it| it.scalar.is_some())
            && tensors <= MAX_TASK_TENSORS
            && slots.len() - tensors <= MAX_TASK_SCALARS,
        "a task has up to {MAX_TASK_TENSORS} tensors, and then up to {MAX_TASK_SCALARS} scalars"
    );
    let rebuild = |(slot, entry)| Argument::new(entry).with_context(|| format!("argument {slot}"));
    slots.into_iter().map(rebuild).collect()
}

fn apply_flags(arguments: &mut [Argument], dump: &Dump, request: &Request) -> Result<()> {
    let count = arguments.len();
    let check = |flag: &str, slot: usize| {
        let has = counted(count, "argument");
        let problem = || {
            Usage(format!(
                "{flag} names slot {slot}, but the task has {has}, from 0"
            ))
        };
        (slot < count).then_some(slot).ok_or_else(problem)
    };
    for (slot, value) in &request.set_args {
        let set = arguments[check("--set-arg", *slot)?].set(value);
        set.map_err(|problem| Usage(format!("--set-arg {slot}: {problem}")))?;
    }
    let mut restored = BTreeSet::new();
    for restore in &request.restore_args {
        let Restore::Slot(slot) = *restore else {
            let is_read =
                |it: &Argument| it.origin == Origin::Zeros && it.entry.role != Role::Output;
            restored.extend((0..count).filter(|&slot| is_read(&arguments[slot])));
            continue;
        };
        let argument = &arguments[check("--restore-arg", slot)?];
        let problem = match (&argument.origin, argument.entry.role) {
            (Origin::Set(_), _) => "--set-arg names it too",
            (Origin::Dumped, _) => "it is a scalar, which has its dumped value anyway",
            (_, Role::Output) => "it is an output, which is dumped only after the task",
            _ => {
                restored.insert(slot);
                continue;
            }
        };
        return Err(Usage(format!("--restore-arg {slot}: {problem}")).into());
    }
    restored.into_iter().try_for_each(|slot| {
        let restored = arguments[slot].restore(dump);
        restored.with_context(|| format!("cannot restore argument {slot}"))
    })
}

impl fmt::Display for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernels = self.lanes.iter().flatten().copied();
        let kernels = names(&self.program, kernels);
        let name = &self.program.name;
        let blocks = counted(self.blocks.into(), "block");
        write!(f, "{} of {name}: {kernels}, {blocks}", self.id)
    }
}
