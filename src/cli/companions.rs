//! The flags that name the files which go with a swimlane.

use std::path::{Path, PathBuf};

use simpler_analysis::Sources;

use super::Output;

#[derive(Debug, clap::Args)]
pub(super) struct CompanionArgs {
    /// The kernels' names [default: the only name_map*.json beside the swimlane]
    #[arg(long, value_name = "PATH")]
    func_names: Option<PathBuf>,

    /// The task graph [default: deps.json beside the swimlane]
    #[arg(long, value_name = "PATH")]
    pub(super) deps_json: Option<PathBuf>,
}

impl CompanionArgs {
    pub(super) fn sources<'a>(&'a self, input: Option<&'a Path>, out: &Output) -> Sources<'a> {
        let mut sources = out.sources(input);
        sources.deps = self.deps_json.as_deref();
        sources.names = self.func_names.as_deref();
        sources
    }
}
