//! Something to run and check: a built-in workload, or one case of a scene.
//!
//! A [`Case`] has code, settings and a way to make a [`Job`]. A job holds the arguments in memory,
//! with what each output must become: values that a scene gives, or that a built-in computes.

pub(crate) mod builtin;
mod job;
pub(crate) mod scene;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use simpler_host::timing_only::is_bulk;

pub(crate) use job::{Job, Overrides, position};

use crate::observer::Usage;
use crate::{CallConfig, Callable, Platform, Runtime};
use builtin::Workload;
use scene::Scene;

/// Where cases come from.
#[derive(Clone, Debug)]
pub(crate) enum Subject {
    Builtin(&'static Workload),
    /// A scene's file, or its folder.
    Scene(PathBuf),
}

impl Subject {
    /// The cases that `wanted` names, or all if it names none. The result is not empty.
    pub(crate) fn cases(&self, wanted: &[String]) -> Result<Vec<Case>> {
        match self {
            Self::Builtin(workload) => {
                let problem = "--case is for scene files";
                ensure!(wanted.is_empty(), Usage(problem.to_owned()));
                Ok(vec![Case::Builtin(workload)])
            }
            Self::Scene(path) => {
                let scenes = scene::load(path, wanted)?.into_iter();
                Ok(scenes.map(|it| Case::Scene(Box::new(it))).collect())
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Case {
    Builtin(&'static Workload),
    Scene(Box<Scene>),
}

impl Case {
    /// The only one of `cases`, for the flag or command `what` that cannot take several.
    pub(crate) fn only<'a>(cases: &'a [Self], what: &str) -> Result<&'a Self, Usage> {
        match cases {
            [only] => Ok(only),
            _ => Err(Usage(format!(
                "{what} needs one case; choose with --case from {}",
                Vec::from_iter(cases.iter().map(Self::name_in_scene)).join(", ")
            ))),
        }
    }

    fn scene(&self) -> Option<&Scene> {
        match self {
            Self::Builtin(_) => None,
            Self::Scene(scene) => Some(scene),
        }
    }

    /// Its name in summaries, which is also fit for a folder.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Builtin(workload) => workload.program.name,
            Self::Scene(scene) => &scene.full_name,
        }
    }

    /// Its name for `--case`. That is empty unless its scene lists cases.
    pub(crate) fn name_in_scene(&self) -> &str {
        self.scene().map_or("", |it| &it.name)
    }

    /// Has its kernels compiled for a sanitized run.
    pub(crate) fn sanitize(&mut self) {
        if let Self::Scene(scene) = self {
            scene.sources.settings.sanitize = true;
        }
    }

    /// The runtime that it asks for.
    pub(crate) fn runtime(&self) -> Option<Runtime> {
        self.scene()?.runtime
    }

    /// The threads and ring sizes that it asks for.
    pub(crate) fn config(&self) -> CallConfig {
        self.scene().map(|it| it.config.clone()).unwrap_or_default()
    }

    /// The places of the inputs that tasks may write.
    pub(crate) fn scratch_inputs(&self) -> Vec<usize> {
        self.scene().map(Scene::scratch_inputs).unwrap_or_default()
    }

    /// The inputs that several chips share out by rows, as they do the outputs. With none, the work
    /// cannot be cut.
    pub(crate) fn inputs_cut_by_rows(&self) -> &'static [usize] {
        match self {
            Self::Builtin(workload) => workload.cut_by_rows,
            Self::Scene(_) => &[],
        }
    }

    /// The tensor files that it reads, each after a name for what it holds.
    pub(crate) fn tensor_files(&self) -> Vec<(String, &Path)> {
        self.scene().map(Scene::tensor_files).unwrap_or_default()
    }

    /// Checks the name of a `--save NAME=FILE`.
    pub(crate) fn check_save(&self, name: &str) -> Result<(), Usage> {
        match self {
            Self::Builtin(workload) => {
                position(self.name(), "--save", name, [workload.output.name])
            }
            Self::Scene(scene) => scene.tensor("--save", name),
        }
        .map(drop)
    }

    /// Its code for `platform`, compiled if need be.
    pub(crate) fn callable(&self, platform: Platform, runtime: Runtime) -> Result<Callable> {
        let scene = match self {
            Self::Builtin(workload) => return workload.callable(platform, runtime),
            Self::Scene(scene) => scene,
        };
        #[cfg(feature = "onboard")]
        if !platform.is_simulated() {
            builtin::images()?;
        }
        // SAFETY: the user has asked for this code to be run, and answers for it.
        Ok(unsafe { scene.sources.compile(platform, runtime) }?)
    }

    /// Makes its arguments.
    pub(crate) fn job(&self, overrides: &Overrides) -> Result<Job> {
        let mut job = match self {
            Self::Builtin(workload) => workload.job(overrides),
            Self::Scene(scene) => scene.job(overrides),
        }?;
        for tensor in job.tensors.iter_mut().filter(|_| overrides.timing_only) {
            let array = &tensor.array;
            tensor.is_left_out = is_bulk(array.data_type(), array.bytes().len() as u64);
        }
        Ok(job)
    }
}
