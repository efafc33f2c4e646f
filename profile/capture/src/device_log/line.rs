//! The text after `Thread N:`, in any of its spellings and however it is spaced.

use super::{Counts, Role};

/// Labels of the parts of a scheduler's `complete` and `dispatch`.
const PARTS: [&str; 8] = [
    "poll",
    "otc_lock",
    "otc_fanout",
    "otc_fanin",
    "otc_self",
    "perf",
    "pop",
    "setup",
];
const SCHEDULER_PHASES: [&str; 5] = ["complete", "async_poll", "scan", "dispatch", "idle"];
const ORCHESTRATOR_PHASES: [&str; 10] = [
    "task+heap_alloc",
    "sync_tensormap",
    "lookup+dep",
    "tensormap_ins",
    "param_copy",
    "fanin+ready",
    "task_ring_alloc",
    "heap_alloc",
    "finalize+SM",
    "scope_end",
];

/// What one counter line says. Times are in nanoseconds.
#[derive(Debug)]
pub(super) enum Fact {
    Totals {
        tasks: u64,
        time: u64,
        loops: Option<u64>,
    },
    Window {
        time: u64,
        timed_out: bool,
    },
    Phase {
        time: u64,
        is_part: bool,
        counts: Counts,
    },
    TensorMap([(&'static str, u64); 2]),
}

/// A counter line.
#[derive(Debug)]
pub(super) struct Line {
    pub(super) role: Role,
    /// Its label. A thread says each once in a run, apart from the labels of parts.
    pub(super) label: &'static str,
    /// `None` if the line is damaged.
    pub(super) fact: Option<Fact>,
}

/// `None` for any other message of a thread.
pub(super) fn parse(text: &str) -> Option<Line> {
    let separates = |c: char| c.is_whitespace() || ",:=[]()".contains(c);
    let words: Vec<_> = text
        .split(separates)
        .filter(|word| !word.is_empty())
        .collect();
    let after = |key| {
        words
            .windows(2)
            .find(|pair| pair[0] == key)
            .map(|pair| pair[1])
    };
    let before = |key| {
        words
            .windows(2)
            .find(|pair| pair[1] == key)
            .map(|pair| pair[0])
    };
    let totals = |tasks, time, loops| {
        let tasks = count(tasks)?;
        let time = nanos(time)?;
        let loops = count(loops);
        Some(Fact::Totals { tasks, time, loops })
    };
    let window = |key| {
        let timed_out = words.contains(&"timeout");
        nanos(after(key)).map(|time| Fact::Window { time, timed_out })
    };
    let map = |[(first, a), (second, b)]: [(_, _); 2]| {
        Some(Fact::TensorMap([
            (first, count(after(a))?),
            (second, count(after(b))?),
        ]))
    };
    let orchestrator = Role::Orchestrator;
    let scheduler = Role::Scheduler;
    let (role, label, fact) = match words[..] {
        ["Orchestrator", "Profiling", ..] => (
            orchestrator,
            "totals",
            totals(before("tasks"), after("total"), None),
        ),
        ["Scheduler", "Phase", "Breakdown", ..] => (
            scheduler,
            "totals",
            totals(before("tasks"), after("total"), None),
        ),
        ["Scheduler", "summary", ..] => (
            scheduler,
            "summary",
            totals(
                after("tasks_scheduled"),
                after("total_time"),
                after("loops"),
            ),
        ),
        ["completed", _, "tasks", "in", ..] => (
            scheduler,
            "totals",
            totals(after("completed"), after("in"), before("loops")),
        ),
        ["orch_start", ..] => (orchestrator, "window", window("orch_cost")),
        ["sched_start", ..] => (scheduler, "window", window("sched_cost")),
        ["lookups", ..] => (
            orchestrator,
            "lookups",
            map([("lookups", "lookups"), ("inserts", "inserts")]),
        ),
        ["chain", "walked", ..] => (
            orchestrator,
            "walked",
            map([("walked", "total"), ("longest", "max")]),
        ),
        ["overlap", "checks", ..] => (
            orchestrator,
            "overlaps",
            map([("overlap_checks", "checks"), ("overlaps", "hits")]),
        ),
        [label, ref rest @ ..] if text.split(':').next().map(str::trim) == Some(label) => {
            let among = |labels: &[&'static str], role| {
                Some((role, *labels.iter().find(|it| **it == label)?))
            };
            let (role, label) = among(&ORCHESTRATOR_PHASES, orchestrator)
                .or_else(|| among(&SCHEDULER_PHASES, scheduler))
                .or_else(|| among(&PARTS, scheduler))?;
            (role, label, phase(label, rest))
        }
        _ => return None,
    };
    Some(Line { role, label, fact })
}

fn phase(label: &str, words: &[&str]) -> Option<Fact> {
    let mut words = words.iter().copied();
    let mut counts = Counts::new();
    let mut group = String::new();
    let time = nanos(words.next())?;
    while let Some(word) = words.next() {
        match word {
            "fanout" | "fanin" | "pop" => group = format!("{word}_"),
            "work" | "wait" => _ = counts.insert(format!("{word}_ns"), nanos(words.next())?),
            "edges" | "max_degree" | "hit" | "miss" | "atomics" => {
                counts.insert(format!("{group}{word}"), count(words.next())?);
            }
            _ => {}
        }
    }
    Some(Fact::Phase {
        time,
        is_part: PARTS.contains(&label),
        counts,
    })
}

fn count(word: Option<&str>) -> Option<u64> {
    word?.parse().ok()
}

/// Reads a time such as `12.500us`.
fn nanos(word: Option<&str>) -> Option<u64> {
    let micros = word?.strip_suffix("us")?;
    let (whole, fraction) = micros.split_once('.').unwrap_or((micros, ""));
    format!("{whole}{fraction:0<3.3}")
        .parse()
        .ok()
        .filter(|_| !whole.is_empty())
}
