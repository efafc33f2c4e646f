//! Compiles sources, and makes callables of the results.

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use simpler::binding::Compiled;
use simpler::{Callable, Sources};

use crate::{config, errors};

/// Compiles each source with its own flags: a kernel if it has a core type, and otherwise an
/// orchestration. It gives the path and the bytes of each result.
#[pyfunction]
#[allow(clippy::too_many_arguments, reason = "each is a keyword of `Sources`")]
pub(crate) fn compile(
    py: Python<'_>,
    sources: Vec<(Option<String>, PathBuf, Vec<OsString>)>,
    platform: &str,
    runtime: &str,
    include_dirs: Vec<PathBuf>,
    flags: Vec<OsString>,
    pto_isa_root: Option<PathBuf>,
    sanitize: Option<bool>,
) -> PyResult<Vec<(PathBuf, Vec<u8>)>> {
    let platform = config::platform(platform)?;
    let runtime = config::runtime(runtime)?;
    let mut files = Vec::new();
    for (kind, path, flags) in &sources {
        files.push((
            kind.as_deref().map(config::core_kind).transpose()?,
            &**path,
            &**flags,
        ));
    }
    let settings = Sources::new("", "", "");
    let settings = include_dirs
        .into_iter()
        .fold(settings, Sources::include_dir);
    let settings = flags.into_iter().fold(settings, Sources::flag);
    let settings = pto_isa_root
        .into_iter()
        .fold(settings, Sources::pto_isa_root);
    let settings = sanitize.into_iter().fold(settings, Sources::sanitize);
    let built = py.detach(|| settings.build_with_flags(&files, platform, runtime));
    // Ctrl-C also ends the compilers, and is the better reason to give.
    py.check_signals()?;
    let built = built.map_err(|error| errors::raise("CompileError", error, None))?;
    Ok(built.into_iter().map(|it| (it.path, it.contents)).collect())
}

/// A compiled file, and the source that errors should name.
#[derive(FromPyObject)]
struct File {
    path: PathBuf,
    contents: Vec<u8>,
    source: PathBuf,
}

/// A name, an orchestration library with its function, and each kernel's id, name, core type, file and
/// the kinds of finding that it waives.
#[derive(FromPyObject)]
pub(crate) struct Files(String, File, String, Vec<Kernel>);

type Kernel = (u16, String, String, File, Vec<String>);

impl Files {
    pub(crate) fn into_callable(self) -> PyResult<Callable> {
        let Self(name, library, function, kernels) = self;
        let compiled = |File { path, contents, .. }| Compiled { path, contents };
        let mut sources = Sources::new(name, &library.source, function);
        let mut files = vec![compiled(library)];
        for (id, name, kind, file, waived) in kernels {
            sources = sources.kernel(id, &name, config::core_kind(&kind)?, &file.source);
            for kind in waived {
                let refuse = |cause| {
                    errors::invalid(format_args!("in the waivers of kernel {name:?}, {cause}"))
                };
                sources = sources.waive(kind.parse().map_err(refuse)?);
            }
            files.push(compiled(file));
        }
        // SAFETY: whoever names native code in Python vouches for it, as with `ctypes`.
        Ok(unsafe { sources.compiled_to(files) })
    }
}
