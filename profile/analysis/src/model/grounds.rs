//! What the virtual clock's times rest on, where that is not a calibrated model.
//!
//! Every analysis that gives a kernel's time carries this, and so says the same of it.

use std::cmp::Reverse;

use serde::Serialize;
use simpler_capture::CaptureDir;
use simpler_capture::charges::Source;
use simpler_capture::name_map::NameMap;

use crate::model::names::FunctionName;
use crate::model::sort::ColdSort;

/// The grounds of one run's kernel times, or of several runs'. It is empty on any other clock.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Grounds {
    /// The time of all kernels, summed over the cores.
    pub kernel_ns: u64,
    /// The kernels that reported no work, and took this machine's CPU time; the longest first.
    pub cpu_time: Vec<Portion>,
    /// The most of `kernel_ns` that rests on guessed prices.
    pub guessed_ns: u64,
    /// The instructions whose price is guessed; the longest first.
    pub guessed: Vec<Portion>,
    /// The platform, if its model has not been compared with silicon.
    pub uncalibrated: Option<String>,
    /// Whether the kernels' arithmetic was skipped.
    pub timing_only: bool,
}

/// The time of one kernel or one instruction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Portion {
    /// Its name.
    pub name: String,
    /// A kernel's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub func_id: Option<u32>,
    /// Its time, summed over the cores.
    pub ns: u64,
}

impl Grounds {
    pub(crate) fn of(dir: &CaptureDir, names: &NameMap) -> Self {
        let Some((manifest, charges)) = dir
            .manifest()
            .and_then(|it| Some((it, it.charges.as_ref()?)))
        else {
            return Self::default();
        };
        let platform = manifest.provenance.platform.as_ref();
        let on_cpu = charges
            .kernels
            .iter()
            .filter(|it| it.source == Source::CpuTime);
        let on_cpu = on_cpu.map(|it| Portion {
            name: FunctionName::of(names, Some(it.func_id)).to_string(),
            func_id: Some(it.func_id),
            ns: it.time_ns,
        });
        let guessed = charges.kernels.iter().flat_map(|it| &it.guessed_ns);
        let guessed = guessed.map(|(name, &ns)| Portion {
            name: name.clone(),
            func_id: None,
            ns,
        });
        Self {
            kernel_ns: charges.time_ns(),
            cpu_time: summed(on_cpu.collect()),
            guessed_ns: charges.guessed_ns(),
            guessed: summed(guessed.collect()),
            uncalibrated: (!charges.calibrated)
                .then(|| platform.map_or("this chip", |it| it.as_str()).to_owned()),
            timing_only: charges.timing_only,
        }
    }

    /// Those of several captures together.
    pub(crate) fn sum<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        all.into_iter().fold(Self::default(), |sum, it| Self {
            kernel_ns: sum.kernel_ns.saturating_add(it.kernel_ns),
            cpu_time: summed([sum.cpu_time, it.cpu_time.clone()].concat()),
            guessed_ns: sum.guessed_ns.saturating_add(it.guessed_ns),
            guessed: summed([sum.guessed, it.guessed.clone()].concat()),
            uncalibrated: sum.uncalibrated.or_else(|| it.uncalibrated.clone()),
            timing_only: sum.timing_only || it.timing_only,
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether any of this function's time is this machine's CPU time.
    pub(crate) fn took_cpu_time(&self, function: Option<u32>) -> bool {
        self.cpu_time.iter().any(|it| it.func_id == function)
    }
}

fn summed(mut portions: Vec<Portion>) -> Vec<Portion> {
    portions.cold_sort_by(|a, b| (&a.name, a.func_id).cmp(&(&b.name, b.func_id)));
    portions.dedup_by(|next, kept| {
        let is_same = (&next.name, next.func_id) == (&kept.name, kept.func_id);
        kept.ns = kept.ns.saturating_add(if is_same { next.ns } else { 0 });
        is_same
    });
    portions.cold_sort_by_key(|it| Reverse(it.ns));
    portions
}
