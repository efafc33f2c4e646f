//! Which of several steps or chips is the slowest, and why it is slower than a typical one.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use simpler_capture::Place;

use super::Loss;
use crate::Profile;
use crate::model::share::Share;
use crate::model::sort::ColdSort;
use crate::passes::blame::Cause;
use crate::passes::diff;

/// A part that is longer than the typical one by less than this many percent is like it.
const ALIKE: u8 = 3;
/// A reason must explain this many percent of the difference.
const RELEVANT: u8 = 10;

/// One capture of a run on several chips, or of several steps.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Part {
    /// Such as `rank1/d0` or `step5`.
    pub folder: String,
    #[serde(skip)]
    pub(crate) place: Place,
    /// Its step, or which of its chip's captures it is.
    pub step: u64,
    /// How many tasks ran a kernel.
    pub tasks: usize,
    /// From its first kernel's start to its last one's end.
    pub makespan_ns: u64,
    /// Its length; `None` if it failed, or nothing was timed.
    pub total_ns: Option<u64>,
    /// How long the host copied its tensors, on this machine's clock.
    pub staging_ns: Option<u64>,
    /// What held it back.
    pub verdict: String,
    /// Where its time went, the largest first.
    pub losses: Vec<Loss>,
    /// Whether it failed.
    pub has_failed: bool,
    /// Whether the rest of the report is of this one.
    pub is_reported: bool,
}

/// The slowest part beside a typical one.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The slowest part's folder.
    pub slowest: String,
    /// Its length.
    pub slowest_ns: u64,
    /// The folder of the median among the others.
    pub typical: String,
    /// Its length.
    pub typical_ns: u64,
    /// Whether the two differ by less than 3%. There are then no reasons.
    pub is_alike: bool,
    /// All of that in a sentence.
    pub summary: String,
    /// What differs: the count of tasks, and then the times, the largest change first.
    pub reasons: Vec<Reason>,
}

/// One way in which the slowest part differs from the typical one.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Reason {
    /// What the figures measure.
    pub kind: ReasonKind,
    /// The kernel, the class of stall or the phase. For a count, the group that grew most.
    pub name: String,
    /// The label of the kernel's tasks.
    pub label: Option<String>,
    /// The typical part's figure: nanoseconds, or a count of tasks.
    pub typical: u64,
    /// The slowest part's.
    pub slowest: u64,
    /// The same in words.
    pub text: String,
}

/// What a [`Reason`] measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReasonKind {
    /// How many tasks ran.
    Tasks,
    /// A kernel's compute on the critical path.
    Kernel,
    /// A class of stall on the critical path.
    Stall,
    /// A phase outside the makespan, such as the host's staging.
    Phase,
}

/// The lengths by which parts are compared. Steps go by their whole length, if each has one. Chips
/// go by their makespans, as they share one host and wait for each other there.
fn lengths(parts: &[Part]) -> Vec<u64> {
    let has_steps = parts.iter().any(|it| it.step != parts[0].step);
    let timed = || parts.iter().filter(|it| !it.has_failed);
    let is_whole = has_steps
        && timed().all(|it| it.staging_ns.is_some()) == timed().any(|it| it.staging_ns.is_some());
    let length = |it: &Part| it.total_ns.filter(|_| is_whole).unwrap_or(it.makespan_ns);
    parts.iter().map(length).collect()
}

/// The part to report on: the first that failed, or else the slowest.
pub(crate) fn reported(parts: &[Part]) -> usize {
    let lengths = lengths(parts);
    let slowest = || (0..parts.len()).rev().max_by_key(|&index| lengths[index]);
    (parts.iter().position(|it| it.has_failed))
        .or_else(slowest)
        .unwrap_or(0)
}

/// The median of the other steps of the slowest part's chip, or else of the other chips.
pub(crate) fn typical(parts: &[Part], slowest: usize) -> Option<usize> {
    let lengths = lengths(parts);
    let chip = |index: usize| (parts[index].place.node, parts[index].place.rank);
    let mut others =
        Vec::from_iter((0..parts.len()).filter(|&it| it != slowest && lengths[it] != 0));
    if others.iter().any(|&it| chip(it) == chip(slowest)) {
        others.retain(|&it| chip(it) == chip(slowest));
    }
    others.cold_sort_by_key(|&it| lengths[it]);
    let middle = others.get(others.len().checked_sub(1)? / 2).copied();
    middle.filter(|_| !parts[slowest].has_failed)
}

impl Comparison {
    /// Both arrays hold the typical part and then the slowest. The words are left to `render`.
    pub(crate) fn new(parts: &[Part], indices: [usize; 2], profiles: [&Profile; 2]) -> Self {
        let lengths = lengths(parts);
        let [typical_ns, slowest_ns] = indices.map(|it| lengths[it]);
        let [typical, slowest] = indices.map(|it| &parts[it]);
        let excess = slowest_ns.saturating_sub(typical_ns);
        let is_alike = !Share::new(excess, typical_ns).reaches(ALIKE);
        let mut reasons = Vec::new();
        if !is_alike {
            reasons = on_path(profiles);
            if slowest_ns != slowest.makespan_ns {
                reasons.extend(phases(typical, slowest));
            }
            let change = |it: &Reason| it.slowest.saturating_sub(it.typical);
            reasons.retain(|it| Share::new(change(it), excess).reaches(RELEVANT));
            reasons.cold_sort_by_key(|it| Reverse(change(it)));
            reasons.splice(..0, more_tasks(profiles));
        }
        Self {
            slowest: slowest.folder.clone(),
            slowest_ns,
            typical: typical.folder.clone(),
            typical_ns,
            is_alike,
            summary: String::new(),
            reasons,
        }
    }
}

impl Reason {
    fn new(kind: ReasonKind, name: String, [typical, slowest]: [u64; 2]) -> Self {
        Self {
            kind,
            name,
            label: None,
            typical,
            slowest,
            text: String::new(),
        }
    }
}

/// The kernels and stalls whose time on the critical path differs, as `diff` finds them.
fn on_path(profiles: [&Profile; 2]) -> Vec<Reason> {
    let explanation = diff::explain(profiles[0], profiles[1]).ok();
    let contributions = explanation
        .filter(|it| it.on_path)
        .map(|it| it.contributions);
    let reason = |it: diff::Contribution| {
        let kind = match it.kind {
            diff::Contributor::Kernel => ReasonKind::Kernel,
            diff::Contributor::Stall => ReasonKind::Stall,
        };
        Reason {
            label: it.label,
            ..Reason::new(kind, it.name, [it.a_ns, it.b_ns])
        }
    };
    contributions.into_iter().flatten().map(reason).collect()
}

fn phases(typical: &Part, slowest: &Part) -> [Reason; 4] {
    [
        Cause::DeviceStart,
        Cause::Staging,
        Cause::HostSetup,
        Cause::Launch,
    ]
    .map(|cause| {
        let times = [typical, slowest].map(|part| {
            let loss = part.losses.iter().find(|it| it.cause == cause);
            loss.map_or(0, |it| it.size.ns)
        });
        Reason::new(ReasonKind::Phase, cause.title().to_owned(), times)
    })
}

/// If the slowest part ran more tasks, the label or kernel that has most of the further ones.
fn more_tasks(profiles: [&Profile; 2]) -> Option<Reason> {
    let counts = profiles.map(|it| it.graph().task_counts().tasks as u64);
    if counts[1] <= counts[0] {
        return None;
    }
    let mut further = BTreeMap::<String, i64>::new();
    for (profile, sign) in profiles.into_iter().zip([-1, 1]) {
        for (node, _) in profile.schedule().tasks() {
            *further.entry(profile.graph().task_group(node)).or_default() += sign;
        }
    }
    let (name, _) = further.into_iter().max_by_key(|&(_, count)| count)?;
    Some(Reason::new(ReasonKind::Tasks, name, counts))
}
