//! What bounds each kernel, by what the virtual clock charged it.

use std::cmp::Reverse;

use serde::Serialize;
use simpler_abi::CoreKind;
use simpler_abi::pmu::Pipe;
use simpler_capture::charges::{KernelCharge, Peaks, Source};

use crate::Profile;
use crate::model::names::FunctionName;
use crate::model::schedule::core_counts;
use crate::model::share::Share;
use crate::model::sort::ColdSort;

/// A pipe bounds a kernel if it works for this much of the kernel's time, in percent.
const BOUNDING: u8 = 60;
/// Transfers are held up by other cores if they lose this much of their time to them.
const CONTENDED: u8 = 25;
/// A shorter execution has too few tiles to overlap, and one of under `LONG_NS` too few to share out.
const SHORT_NS: u64 = 3_000;
const LONG_NS: u64 = 10_000;
/// The pipes that reach global memory.
const TRANSFERS: [Pipe; 3] = [Pipe::Mte2, Pipe::Mte3, Pipe::Fixp];

/// What sets a kernel's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Limit {
    /// Its busiest pipe, which does not reach global memory.
    Pipe,
    /// Loads from global memory, or stores to it.
    Memory,
    /// Its own waits: no pipe is busy for most of its time.
    Waits,
    /// Not known, as it stated its cost.
    Declared,
    /// Not known, as it reported no work and took this machine's CPU time.
    CpuTime,
}

/// A [`Limit`] in as much detail as advice needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Detail {
    Pipe(Pipe),
    /// Its tasks are long and narrow, beside idle cores.
    FewCores,
    /// Other cores take the bandwidth.
    SharedBandwidth,
    /// Its transfers reach under half of a core's bandwidth.
    SmallTransfers,
    CoreBandwidth,
    /// Most of the time in which its busiest pipe stands still is spent waiting for other cores.
    Gang,
    /// Its pipes work one after another.
    Turns,
    /// It is short, or for most of its time no pipe works.
    Latency,
    Declared,
    CpuTime,
}

/// One kernel on one kind of core.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Bound {
    /// Its function id.
    pub func_id: u32,
    /// Its name.
    pub name: String,
    /// `AIC` or `AIV`.
    pub core_type: String,
    /// Its part of all kernels' time.
    #[serde(flatten)]
    pub(crate) size: Share,
    /// What sets its time.
    pub bound: Limit,
    /// Its busiest pipe, if the model priced it.
    pub pipe: Option<&'static str>,
    /// That pipe's part of its time.
    pub(crate) busy: Option<Share>,
    /// Its operations for each byte that it loads or stores; `None` unless it has both.
    pub operations_per_byte: Option<f64>,
    /// Its operations for each second that it holds a core; `None` if it has none.
    pub operations_per_second: Option<f64>,
    /// What shows the bound.
    pub evidence: String,
    /// What to try.
    #[serde(rename = "try")]
    pub advice: &'static str,
    #[serde(skip)]
    pub(crate) detail: Detail,
    #[serde(skip)]
    pub(crate) charge: KernelCharge,
}

/// The longest first, and not yet in words. There are none unless the capture has charges.
pub(crate) fn find(profile: &Profile) -> Vec<Bound> {
    let Some(charges) = profile.charges() else {
        return Vec::new();
    };
    let whole_ns = charges.time_ns();
    let mut bounds = Vec::from_iter(charges.kernels.iter().map(|charge| {
        let busiest = busiest(charge);
        let (bound, mut detail) = judge(charge, charges.peaks);
        let scales = matches!(
            detail,
            Detail::Pipe(_) | Detail::SmallTransfers | Detail::CoreBandwidth | Detail::Turns
        );
        if scales
            && mean_ns(charge) >= LONG_NS
            && leaves_cores_idle(profile, &charges.kernels, charge)
        {
            detail = Detail::FewCores;
        }
        let per = |amount: f64| {
            (charge.operations != 0 && amount > 0.0).then(|| charge.operations as f64 / amount)
        };
        Bound {
            func_id: charge.func_id,
            name: FunctionName::of(&profile.names, Some(charge.func_id)).to_string(),
            core_type: charge.core_type.to_string(),
            size: Share::new(charge.time_ns, whole_ns),
            bound,
            pipe: busiest.map(|it| it.0.name()),
            busy: busiest.map(|it| it.1),
            operations_per_byte: per(bytes(charge)),
            operations_per_second: per(charge.time_ns as f64 / 1e9),
            evidence: String::new(),
            advice: "",
            detail,
            charge: charge.clone(),
        }
    }));
    bounds.cold_sort_by_key(|it| Reverse(it.size.ns));
    bounds
}

/// The bytes that it loads and stores.
pub(crate) fn bytes(charge: &KernelCharge) -> f64 {
    charge.loaded_bytes as f64 + charge.stored_bytes as f64
}

/// The time of the pipes that reach global memory.
pub(crate) fn transfer_ns(charge: &KernelCharge) -> u64 {
    busy_ns(charge, &TRANSFERS)
}

/// The bytes a second that one core of this kind can load, and the operations that it can do.
pub(crate) fn roofs(peaks: Peaks, kind: CoreKind) -> [f64; 2] {
    match kind {
        CoreKind::Aic => [peaks.aic_load_bytes, peaks.cube_operations],
        CoreKind::Aiv => [peaks.aiv_load_bytes, peaks.vector_operations],
    }
    .map(|it| it as f64)
}

fn mean_ns(charge: &KernelCharge) -> u64 {
    charge.time_ns / charge.executions.max(1)
}

/// Whether under an eighth of its kind's cores are busy on average, and no task of it fills a quarter.
fn leaves_cores_idle(profile: &Profile, all: &[KernelCharge], charge: &KernelCharge) -> bool {
    let cores = core_counts(&profile.swimlane)[charge.core_type as usize];
    let alike = all.iter().filter(|it| it.core_type == charge.core_type);
    let work: f64 = alike.map(|it| it.time_ns as f64).sum();
    let tasks = profile.graph().deps().tasks().iter();
    let own = tasks.filter(|task| task.kernels.contains(&Some(charge.func_id)));
    let widest = own.map(|task| u64::from(task.block_num)).max();
    widest.is_some_and(|blocks| 4 * blocks <= cores)
        && 8.0 * work < cores as f64 * profile.schedule().makespan_ns() as f64
}

fn busy_ns(charge: &KernelCharge, pipes: &[Pipe]) -> u64 {
    pipes
        .iter()
        .map(|&pipe| charge.busy(pipe))
        .fold(0, u64::saturating_add)
}

fn busiest(charge: &KernelCharge) -> Option<(Pipe, Share)> {
    let pipe = Pipe::ALL
        .into_iter()
        .max_by_key(|&pipe| charge.busy(pipe))?;
    let busy = Share::new(charge.busy(pipe), charge.time_ns);
    (busy.ns != 0).then_some((pipe, busy))
}

/// Whether its pipes hardly overlap, though those other than the busiest work for a fifth of its time.
fn takes_turns(charge: &KernelCharge) -> bool {
    let working = busy_ns(charge, &Pipe::ALL).saturating_sub(charge.busy(Pipe::Scalar));
    let others = working.saturating_sub(busiest(charge).map_or(0, |it| it.1.ns));
    mean_ns(charge) >= SHORT_NS
        && Share::new(others, charge.time_ns).reaches(20)
        && working as f64 <= 1.05 * charge.time_ns as f64
}

fn judge(charge: &KernelCharge, peaks: Peaks) -> (Limit, Detail) {
    let busiest = busiest(charge);
    match (charge.source, busiest.filter(|it| it.1.reaches(BOUNDING))) {
        (Source::CpuTime, _) => (Limit::CpuTime, Detail::CpuTime),
        (Source::Declared, _) => (Limit::Declared, Detail::Declared),
        (_, Some((pipe, _))) if !TRANSFERS.contains(&pipe) => (Limit::Pipe, Detail::Pipe(pipe)),
        (_, Some(_)) => {
            let transfer_ns = transfer_ns(charge);
            let [bandwidth, _] = roofs(peaks, charge.core_type);
            let detail = if Share::new(charge.contention_ns, transfer_ns).reaches(CONTENDED) {
                Detail::SharedBandwidth
            } else if takes_turns(charge) {
                Detail::Turns
            } else if 2.0 * bytes(charge) < bandwidth * transfer_ns as f64 / 1e9 {
                Detail::SmallTransfers
            } else {
                Detail::CoreBandwidth
            };
            (Limit::Memory, detail)
        }
        (_, None) => {
            let still_ns = charge
                .time_ns
                .saturating_sub(busiest.map_or(0, |it| it.1.ns));
            let detail = if Share::new(charge.gang_wait_ns, still_ns).reaches(50) {
                Detail::Gang
            } else if Share::new(busy_ns(charge, &Pipe::ALL), charge.time_ns).reaches(BOUNDING)
                && mean_ns(charge) >= SHORT_NS
            {
                Detail::Turns
            } else {
                Detail::Latency
            };
            (Limit::Waits, detail)
        }
    }
}
