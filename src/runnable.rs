//! What the command line can run: a built-in workload, or one case of a scene.

use std::path::{Path, PathBuf};

use anyhow::Result;
use indicatif::ProgressBar;
use simpler::{Args, CallConfig, Callable, DataType, Platform, Runtime};
use simpler_abi::POISON;
use simpler_capture::tensor_file::Array;

use crate::builtin::Verdict;
use crate::cli::Usage;

/// Code, with a way to make its arguments.
pub(crate) trait Runnable: Sync {
    /// Its name in summaries, which is also fit for a folder.
    fn name(&self) -> &str;

    /// The runtime, threads and ring sizes that it asks for.
    fn settings(&self) -> (Option<Runtime>, CallConfig) {
        (None, CallConfig::default())
    }

    /// The inputs that several chips share out by rows, as they do the outputs. With none, the work
    /// cannot be cut.
    fn inputs_cut_by_rows(&self) -> &'static [usize] {
        &[]
    }

    /// Its code for `platform`.
    fn callable(&self, platform: Platform, runtime: Runtime) -> Result<Callable>;

    /// Checks the name of a `--save NAME=FILE`.
    fn check_save(&self, name: &str) -> Result<(), Usage>;

    /// The tensor files that it names itself, each after what is read from it.
    fn tensor_files(&self) -> Vec<(String, &Path)> {
        Vec::new()
    }

    /// Makes the arguments, with the values of `--set` and the files of `--input`.
    fn job(&self, set: &[(String, String)], input: &[(String, PathBuf)]) -> Result<Box<dyn Job>>;
}

/// Arguments, and what they must become.
pub(crate) trait Job: Send {
    /// The parameters, as `key=value` words.
    fn describe(&self) -> &str;

    /// The arguments of one more run, which starts as the first did, with no earlier result in them.
    fn args(&mut self) -> Args<'_>;

    /// The tensor of a name that [`Runnable::check_save`] has accepted.
    fn result(&self, name: &str) -> Result<Array>;

    /// Compares each output that has a reference with it.
    fn check(&mut self, bar: &ProgressBar) -> Vec<Checked>;
}

/// How one output compares with its reference.
#[derive(Debug)]
pub(crate) struct Checked {
    pub(crate) name: String,
    pub(crate) shape: Vec<usize>,
    pub(crate) verdict: Verdict,
}

impl Checked {
    /// What is wrong with it, if anything is.
    pub(crate) fn mismatch(&self) -> Option<String> {
        let Verdict { wrong, values, .. } = self.verdict;
        let worst = self.verdict.worst.as_ref()?;
        let index = simpler_capture::tensor_file::coordinates(worst.position, &self.shape);
        Some(format!(
            "{wrong} of {values} values of {} are wrong; the worst, at {index:?}, is {} and should be {}",
            self.name, worst.found, worst.expected
        ))
    }
}

/// Fills an output with what no comparison accepts, so that a run which writes nothing is wrong.
pub(crate) fn poison(output: &mut [u8]) {
    let pattern = POISON.repeat(2048);
    for piece in output.chunks_mut(pattern.len()) {
        piece.copy_from_slice(&pattern[..piece.len()]);
    }
}

/// The bytes of an element that was never written. As an integer or a byte, poison is a value like
/// any other.
pub(crate) fn poisoned_element(data_type: DataType) -> Option<&'static [u8]> {
    match data_type {
        DataType::Float32 => Some([POISON; 2].as_flattened()),
        DataType::Float16 | DataType::Bfloat16 => Some(&POISON),
        _ => None,
    }
}

/// The place of `name`, which `flag` gave, among the names that `owner` has.
pub(crate) fn position<'a>(
    owner: &str,
    (flag, name): (&str, &str),
    known: impl IntoIterator<Item = &'a str>,
) -> Result<usize, Usage> {
    let known: Vec<_> = known.into_iter().collect();
    known.iter().position(|it| *it == name).ok_or_else(|| {
        let names = if known.is_empty() {
            "none".to_owned()
        } else {
            known.join(", ")
        };
        Usage(format!(
            "{owner} has no {name:?} for {flag}; it has {names}"
        ))
    })
}

/// Fails unless there is a CANN, and gives the images that a run on an NPU needs.
#[cfg(feature = "onboard")]
pub(crate) fn images() -> Result<simpler_onboard::Images> {
    // Without CANN there can be no images, so that is the error to give.
    simpler_onboard::survey::require_cann()?;
    Ok(simpler_onboard::Images::find()?)
}
