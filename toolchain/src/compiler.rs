//! Finds compilers, runs them, and explains the failures that come from the set-up.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use crate::recipe::Recipe;
use crate::{Error, Result, depfile};

/// The oldest g++ that builds all of the PTO library's CPU back end, with its bfloat16.
const OLDEST_FOR_PTO: u32 = 14;
const CHOOSE: &str = "name it in SIMPLER_CXX_PATH";

fn is_program(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

/// The first of `names` in the first folder of `PATH` that has any.
fn on_path(names: &[impl AsRef<Path>]) -> Option<PathBuf> {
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

/// Follows `recipe` in the folder `scratch`. Gives the result, and the files that went into it if
/// the compiler has listed them.
pub(crate) fn run(recipe: &Recipe, scratch: &Path) -> Result<(PathBuf, Option<Vec<PathBuf>>)> {
    log::info!("compiling {}", recipe.source.display());
    let [mut built, linked, rule] = ["compiled", "linked", "rule"].map(|name| scratch.join(name));
    let mut compile = Command::new(&recipe.compiler);
    compile
        .args(["-MD", "-MT", depfile::TARGET, "-MF"])
        .arg(&rule);
    compile.args(&recipe.flags).arg(&recipe.source);
    compile.args(&recipe.last_flags).arg("-o").arg(&built);
    step(recipe, compile, scratch)?;
    if let Some((linker, flags)) = &recipe.linker {
        let mut link = Command::new(linker);
        link.args(*flags).arg(&built).arg("-o").arg(&linked);
        step(recipe, link, scratch)?;
        built = linked;
    }
    if !built.is_file() {
        return Err(failure(recipe, "the compiler wrote no file".to_owned()));
    }
    let read = fs::read(rule).ok().and_then(|rule| depfile::parse(&rule));
    let read = read.map(|files| {
        let linker = recipe.linker.iter().map(|(linker, _)| linker);
        let tools = [&recipe.compiler, &recipe.source].into_iter().chain(linker);
        let all = files.iter().chain(tools);
        all.map(|file| recipe.working_dir.join(file)).collect()
    });
    Ok((built, read))
}

fn step(recipe: &Recipe, mut command: Command, scratch: &Path) -> Result<()> {
    command
        .current_dir(&recipe.working_dir)
        .env("TMPDIR", scratch);
    log::debug!("{command:?}");
    let output = command.stdin(Stdio::null()).output();
    let program = Path::new(command.get_program()).display();
    let output = output
        .map_err(|cause| Error::unavailable(format_args!("cannot start {program}: {cause}")))?;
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
    const WHERE: &str = "set PTO_ISA_ROOT to a checkout of github.com/hw-native-sys/pto-isa";
    let concerns_pto = message.contains("pto/") || message.contains("pto-inst");
    match &recipe.pto_isa_root {
        None if concerns_pto => {
            return Some(format!("it needs the PTO tile library; {WHERE}"));
        }
        Some(root) if concerns_pto && !root.join("include/pto").is_dir() => {
            let root = root.display();
            return Some(format!(
                "{root} has no include/pto, so it is not the PTO tile library; {WHERE}"
            ));
        }
        _ => {}
    }
    if !recipe.is_for_host || !concerns_pto && !message.contains("-std=") {
        return None;
    }
    let version = major_version(&recipe.compiler).filter(|&it| it < OLDEST_FOR_PTO)?;
    Some(format!(
        "{} is version {version}, and this needs g++ {OLDEST_FOR_PTO} or later; install one \
         (conda-forge has `gxx`) and {CHOOSE}",
        recipe.compiler.display()
    ))
}

fn major_version(compiler: &Path) -> Option<u32> {
    let output = Command::new(compiler).arg("-dumpversion").output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    text.trim().split('.').next()?.parse().ok()
}
