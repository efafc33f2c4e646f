//! Finds compilers, runs them, and explains the failures that come from the set-up.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, fs};

use crate::recipe::Recipe;
use crate::{Error, Result, pto};

/// The oldest g++ that builds all of the PTO library's CPU back end, with its bfloat16.
pub(crate) const OLDEST_FOR_PTO: u32 = 14;
const CHOOSE: &str = "name it in SIMPLER_CXX_PATH";

fn is_program(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

/// The first of `names` in the first folder of `PATH` that has any.
pub(crate) fn on_path(names: &[impl AsRef<Path>]) -> Option<PathBuf> {
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH")?).collect();
    let files = (folders.iter()).flat_map(|folder| names.iter().map(|name| folder.join(name)));
    files.into_iter().find(|file| is_program(file))
}

/// The C++ compiler for this machine's CPUs. Links are kept, since a compiler may go by its name.
pub(crate) fn for_host(named: Option<&Path>) -> Result<PathBuf> {
    let newest = (OLDEST_FOR_PTO..=20).rev().map(|it| format!("g++-{it}"));
    let found = match named {
        None => on_path(&newest.chain(["g++".to_owned()]).collect::<Vec<_>>())
            .or_else(|| on_path(&["clang++", "c++"])),
        Some(name) if name.components().count() == 1 => on_path(&[name]),
        Some(path) => is_program(path).then(|| path.to_owned()),
    };
    let found = found.and_then(|path| std::path::absolute(path).ok());
    found.ok_or_else(|| match named {
        Some(name) => Error::unavailable(format_args!(
            "there is no compiler {name:?}; give a program's path, or its name on PATH, with no flags"
        )),
        None => Error::unavailable(format_args!(
            "there is no C++ compiler on PATH; install g++, or {CHOOSE}"
        )),
    })
}

/// Whether it, or what it links to, has clang's name.
pub(crate) fn is_clang(compiler: &Path) -> bool {
    let has_name =
        |it: &Path| (it.file_name()).is_some_and(|it| it.to_string_lossy().contains("clang"));
    has_name(compiler) || fs::canonicalize(compiler).is_ok_and(|it| has_name(&it))
}

/// One of CANN's tools, by its path in the install.
pub(crate) fn of_cann(cann: Option<&Path>, tool: &str) -> Result<PathBuf> {
    let path = cann
        .unwrap_or(Path::new("/usr/local/Ascend/cann"))
        .join(tool);
    let found = std::path::absolute(&path).ok().filter(|it| is_program(it));
    found.ok_or_else(|| {
        Error::unavailable(format_args!(
            "code for an NPU is built with CANN's compilers, but there is no {}; source CANN's set_env.sh",
            path.display()
        ))
    })
}

/// What a recipe has made.
#[derive(Debug)]
pub(crate) struct Built {
    pub(crate) file: PathBuf,
    /// What the linker says that it tried to open, if it was asked.
    pub(crate) link_report: Option<Vec<u8>>,
}

/// Follows `recipe` in the folder `scratch`.
pub(crate) fn run(recipe: &Recipe, scratch: &Path, wants_link_report: bool) -> Result<Built> {
    log::info!("compiling {}", recipe.source.display());
    let mut file = scratch.join("compiled");
    let mut compile = compile_command(recipe, &[], scratch);
    compile.arg("-o").arg(&file);
    // A second command links nothing but the first one's object file.
    let reports = wants_link_report && recipe.extension() == "so";
    compile.args(reports.then_some("-Wl,--verbose"));
    let mut output = start(&mut compile)?;
    let link_report = reports.then(|| std::mem::take(&mut output.stdout));
    judge(recipe, &compile, output)?;
    if let Some((linker, flags)) = &recipe.linker {
        let mut link = command(linker, recipe, scratch);
        link.args(flags).arg(&file);
        file = scratch.join("linked");
        let output = start(link.arg("-o").arg(&file))?;
        judge(recipe, &link, output)?;
    }
    if !file.is_file() {
        return Err(failure(recipe, "the compiler wrote no file".to_owned()));
    }
    Ok(Built { file, link_report })
}

/// What the compiler prints if `question` precedes the recipe's flags.
pub(crate) fn ask(recipe: &Recipe, question: &[&str], scratch: &Path) -> Result<Output, String> {
    // Flags that the question leaves unused draw warnings, which `-Werror` would make errors.
    let output = start(compile_command(recipe, question, scratch).arg("-w"));
    let output = output.ok().filter(|it| it.status.success());
    output.ok_or_else(|| format!("the compiler fails with {}", question.join(" ")))
}

fn compile_command(recipe: &Recipe, first: &[&str], scratch: &Path) -> Command {
    let mut compile = command(&recipe.compiler, recipe, scratch);
    compile.args(first).args(&recipe.flags);
    compile.arg(&recipe.source).args(&recipe.last_flags);
    compile
}

fn command(program: &Path, recipe: &Recipe, scratch: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(&recipe.working_dir)
        .stdin(Stdio::null());
    // Reports are parsed, so they must not be translated.
    command.env("TMPDIR", scratch).env("LANGUAGE", "C");
    command
}

fn start(command: &mut Command) -> Result<Output> {
    log::debug!("{command:?}");
    command.output().map_err(|cause| {
        let program = Path::new(command.get_program()).display();
        Error::unavailable(format_args!("cannot start {program}: {cause}"))
    })
}

/// Logs a step's warnings, or gives its error.
fn judge(recipe: &Recipe, command: &Command, output: Output) -> Result<()> {
    let program = Path::new(command.get_program()).display();
    let message = [output.stdout, output.stderr].concat();
    let message = String::from_utf8_lossy(&message);
    match (output.status.success(), message.trim_end()) {
        (true, warnings) => {
            warnings.lines().for_each(|line| log::warn!("{line}"));
            Ok(())
        }
        (false, "") => Err(failure(
            recipe,
            format!("{program} ended with {}", output.status),
        )),
        (false, message) => Err(failure(recipe, message.to_owned())),
    }
}

fn failure(recipe: &Recipe, message: String) -> Error {
    Error::Failed {
        file: recipe.source.clone(),
        advice: advice(recipe, &message),
        message,
    }
}

fn advice(recipe: &Recipe, message: &str) -> Option<String> {
    let concerns_pto = message.contains("pto/") || message.contains("pto-inst");
    match &recipe.pto_isa_root {
        None if concerns_pto => {
            return Some(format!(
                "it needs the PTO tile library; {}",
                pto::how_to_get()
            ));
        }
        Some(root) if concerns_pto && !root.join("include/pto").is_dir() => {
            return Some(pto::not_the_library(root));
        }
        _ => {}
    }
    if !recipe.is_for_host || !concerns_pto && !message.contains("-std=") {
        return None;
    }
    let version = major_version(&recipe.compiler).filter(|&it| it < OLDEST_FOR_PTO)?;
    Some(too_old(&recipe.compiler, version, "this"))
}

/// Says that `compiler` is too old for `what`, and how to get another.
pub(crate) fn too_old(compiler: &Path, version: u32, what: &str) -> String {
    format!(
        "{} is version {version}, and {what} needs g++ {OLDEST_FOR_PTO} or later; install one \
         (conda-forge has `gxx`) and {CHOOSE}",
        compiler.display()
    )
}

pub(crate) fn major_version(compiler: &Path) -> Option<u32> {
    let output = Command::new(compiler).arg("-dumpversion").output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    text.trim().split('.').next()?.parse().ok()
}
