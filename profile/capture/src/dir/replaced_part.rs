//! A run that is aimed at one part of another's folder, such as `step7/` or `rank1/d0/`.

use std::{fs, process};

use super::clear::Clearing;
use super::parts::NODE;
use super::recording::Lock;
use super::{CaptureDir, CaptureFile};
use crate::atomic::WriteError;
use crate::file_path::name_of;
use crate::manifest::Manifest;
use crate::nodes::DispatchIdentity;

impl CaptureDir {
    /// Precedes a new run here. If this is a part of another run, marks that run's folder and clears
    /// what was drawn from its parts.
    pub(super) fn detach_from_other_run(&self) -> Result<(), WriteError> {
        // A chip's process writes its identity before anything else.
        let identity = DispatchIdentity::read(&self.path).ok().flatten();
        if (identity.as_ref()).is_some_and(|it| it.host_pid == Some(process::id())) {
            return Ok(());
        }
        let is_used = identity.is_some() || self.path_of(CaptureFile::Manifest).exists();
        let mut above = self.above();
        while let Some((run, word)) = above {
            let is_other_run = match run.manifest() {
                Some(it) => {
                    !(run.is_unfinished() && (word == NODE || it.pid == Some(process::id())))
                }
                None => is_used,
            };
            if !is_other_run || run.parts().is_empty() {
                break;
            }
            let _lock = Lock::take(&run.path);
            // Its manifest may have changed while this waited.
            let run = Self::at(run.path);
            run.check_unclaimed()?;
            let mut clearing = Clearing::of(&run);
            // Version 0.1.0 gave the folder of several chips no manifest.
            let implied = identity.as_ref().map(|_| Manifest::new(Default::default()));
            if let Some(mut manifest) = run.manifest().cloned().or(implied) {
                manifest.failed_parts.remove(&self.name_as_part());
                manifest.later_parts.insert(self.name_as_part());
                run.write_manifest(&manifest)?;
                clearing.derived();
            } else {
                // Each part is a run of its own, and the folder is the user's.
                clearing.own_derived();
            }
            clearing.finish()?;
            above = run.above().filter(|(_, word)| *word == NODE);
        }
        let mut clearing = Clearing::of(self);
        clearing.files(CaptureFile::DispatchIdentity, true);
        clearing.finish().map(drop)
    }

    fn name_as_part(&self) -> String {
        let real = || fs::canonicalize(&self.path).unwrap_or_default();
        (self.place()).map_or_else(|| name_of(&real()).into_owned(), |it| it.to_string())
    }
}
