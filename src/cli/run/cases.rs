//! Runs the cases of a scene, each as if it were a command of its own.

use std::path::Path;

use anyhow::{Result, bail};
use simpler::CompileError;

use super::{Options, Target, execute};
use crate::cli::{Usage, print, tell_error};
use crate::runnable::Runnable;
use crate::scene::{self, Case};

pub(super) fn run(path: &Path, options: &Options) -> Result<()> {
    let cases = scene::load(path, &options.case)?;
    if !options.save.is_empty() {
        scene::require_one(&cases, "--save")?;
    }
    if options.level() == 4 {
        scene::require_one(&cases, "--level 4")?;
    }
    let run = |case: &Case, is_first: bool| {
        let mut options = options.with_defaults(case.settings());
        if let Some(folder) = options.output_prefix.as_mut().filter(|_| cases.len() > 1) {
            folder.push(&case.name);
        }
        let mut target = Target::choose(case, &options)?;
        target.notice.take_if(|_| !is_first);
        execute(case, &options, target, false)
    };
    if let [only] = &cases[..] {
        return run(only, true);
    }
    let mut failed = Vec::new();
    for (index, case) in cases.iter().enumerate() {
        print(if index == 0 { "" } else { "\n" })?;
        match run(case, index == 0) {
            Ok(()) => {}
            // Each further case would fail in the same way.
            Err(error) if error.is::<CompileError>() || error.is::<Usage>() => return Err(error),
            Err(error) => {
                tell_error(&error.context(format!("case {}", case.name)));
                failed.push(&*case.name);
            }
        }
    }
    if !failed.is_empty() {
        bail!(
            "{} of {} cases failed: {}",
            failed.len(),
            cases.len(),
            failed.join(", ")
        );
    }
    Ok(())
}
