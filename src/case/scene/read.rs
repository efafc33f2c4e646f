//! Reads a scene's keys. It opens none of the files that they name, but sees that sources exist.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use simpler_abi::MAX_KERNELS;

use super::table::{Document, Table, Value};
use super::{FILE_NAME, Scene, arguments};
use crate::findings::Kind;
use crate::{CallConfig, CoreKind, Runtime, Sources};

const VERSION: u64 = 1;
/// The keys that both the scene and a case have.
const SHARED: [&str; 6] = [
    "name",
    "runtime",
    "aicpu_thread_num",
    "runtime_env",
    "tensor",
    "scalar",
];
const SCENE: [&str; 5] = ["version", "orchestration", "kernel", "compile", "case"];
const RINGS: [&str; 3] = ["ring_task_window", "ring_heap", "ring_dep_pool"];

/// Every case of the scene `text`, which is from the file `path`.
pub(super) fn cases(path: &Path, text: &str) -> Result<Vec<Scene>> {
    let document = Document { path, text };
    let root = document.parse()?;
    let scene = Value::root(&document, &root).any_table()?;
    // Before the keys, since a later version may have others.
    if let Some(version) = scene.get("version") {
        ensure!(
            version.number() == Some(VERSION.to_string()),
            version.must_be(format_args!(
                "{VERSION} without quotes, the only one that this simpler reads"
            ))
        );
    }
    scene.check_keys(&[&SCENE[..], &SHARED].concat())?;
    ensure!(
        scene.get("version").is_some(),
        scene
            .whole
            .error(format_args!("must begin with version = {VERSION}"))
    );

    let scene_name = scene
        .read("name", name)?
        .map_or_else(|| name_of(path), str::to_owned);
    let sources = sources(&scene, &scene_name, document.folder())?;
    let case = |case: Option<&Table<'_>>| {
        let name = case.map(|it| name(&it.need("name")?)).transpose()?;
        let layers: Vec<_> = [&scene].into_iter().chain(case).collect();
        let (runtime, config) = settings(&layers)?;
        Ok(Scene {
            name: name.unwrap_or_default().to_owned(),
            full_name: name.map_or(scene_name.clone(), |name| format!("{scene_name}.{name}")),
            runtime,
            config,
            sources: sources.clone(),
            tensors: arguments::tensors(&scene, case)?,
            scalars: arguments::scalars(&scene, case)?,
        })
    };
    let tables = scene.tables("case", &SHARED)?;
    check_distinct(&tables, "name")?;
    match tables.is_empty() {
        true => Ok(vec![case(None)?]),
        false => tables.iter().map(Some).map(case).collect(),
    }
}

/// A name may become part of a path, a `NAME=FILE`, a list with commas or a word of the log.
fn is_for_names(character: char) -> bool {
    character.is_alphanumeric() || "_-".contains(character)
}

pub(super) fn name<'a>(value: &Value<'a>) -> Result<&'a str> {
    let name = value.text()?;
    ensure!(
        name.chars().all(is_for_names) && name.len() <= 100,
        value.must_be("up to 100 letters, digits, _ and -")
    );
    Ok(name)
}

/// The name of a scene that gives none: that of its file, or of its folder.
fn name_of(path: &Path) -> String {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let name = match path.ends_with(FILE_NAME) {
        true => path.parent().and_then(Path::file_name),
        false => path.file_stem(),
    };
    let name = name.map_or("scene".into(), |name| name.to_string_lossy());
    let name = name.replace(|it| !is_for_names(it), "_");
    name[..name.floor_char_boundary(100)].to_owned()
}

/// Fails if two of `tables` have the same `key`.
pub(super) fn check_distinct(tables: &[Table<'_>], key: &str) -> Result<()> {
    let mut seen = std::collections::HashMap::new();
    for value in tables.iter().filter_map(|table| table.get(key)) {
        let text = value.as_text().map(str::to_owned).or(value.number());
        if let Some(text) = text
            && let Some(first) = seen.insert(text.clone(), value.place)
        {
            return Err(value.error(format_args!("{text} is taken already, at {first}")));
        }
    }
    Ok(())
}

fn sources(scene: &Table<'_>, name: &str, folder: &Path) -> Result<Sources> {
    let orchestration = scene
        .need("orchestration")?
        .table(&["source", "function"])?;
    let entry = orchestration.read("function", Value::text)?;
    let entry = entry.unwrap_or("aicpu_orchestration_entry");
    let mut sources = Sources::new(name, existing(&orchestration.need("source")?)?, entry);

    let keys = ["id", "name", "core_type", "source", "flags", "waive"];
    let kernels = scene.tables("kernel", &keys)?;
    check_distinct(&kernels, "id")?;
    for kernel in &kernels {
        let id = kernel.need("id")?.whole(MAX_KERNELS as u64 - 1)? as u16;
        let kinds = [("aic", CoreKind::Aic), ("aiv", CoreKind::Aiv)];
        let kind = kernel.need("core_type")?.choice(&kinds)?;
        let source = existing(&kernel.need("source")?)?;
        let stem = source.file_stem().unwrap_or_default().to_string_lossy();
        let name = kernel
            .read("name", Value::text)?
            .unwrap_or(&stem)
            .to_owned();
        let flags = kernel.read("flags", Value::list)?.unwrap_or_default();
        let flags: Vec<_> = flags.iter().map(Value::text).collect::<Result<_>>()?;
        sources = sources.kernel_with_flags(id, name, kind, source, flags);
        let kinds = Vec::from_iter(Kind::all().map(|it| (it.name(), it)));
        for waived in kernel.read("waive", Value::list)?.iter().flatten() {
            sources = sources.waive(waived.choice(&kinds)?);
        }
    }
    sources.settings.working_dir = Some(folder.join("."));

    let known = ["include_dirs", "flags", "pto_isa_root"];
    let Some(compile) = scene.read("compile", |it| it.table(&known))? else {
        return Ok(sources);
    };
    for folder in compile.read("include_dirs", Value::list)?.iter().flatten() {
        sources = sources.include_dir(existing(folder)?);
    }
    for flag in compile.read("flags", Value::list)?.iter().flatten() {
        sources = sources.flag(flag.text()?);
    }
    if let Some(root) = compile.read("pto_isa_root", existing)? {
        sources = sources.pto_isa_root(root);
    }
    Ok(sources)
}

fn existing(value: &Value<'_>) -> Result<PathBuf> {
    let path = value.path()?;
    match fs::metadata(&path) {
        Ok(_) => Ok(path),
        Err(cause) => Err(value.error(format_args!("names {}: {cause}", path.display()))),
    }
}

/// The settings of a run, with each of `layers` laid over the one before.
fn settings(layers: &[&Table<'_>]) -> Result<(Option<Runtime>, CallConfig)> {
    let mut runtime = None;
    let mut config = CallConfig::default();
    let check = |config: &CallConfig, value: Value<'_>| match config.validate() {
        Err(crate::Error::Config { problem, .. }) => Err(value.error(problem)),
        other => Ok(other?),
    };
    for layer in layers {
        let named = layer.read("runtime", |it| {
            it.choice(&Runtime::ALL.map(|it| (it.name(), it)))
        })?;
        runtime = named.or(runtime);
        if let Some(value) = layer.get("aicpu_thread_num") {
            config.aicpu_thread_num = value.whole(u32::MAX.into())? as u32;
            check(&config, value)?;
        }
        let rings = layer.read("runtime_env", |it| it.table(&RINGS))?;
        for value in rings.into_iter().flat_map(|table| table.entries) {
            let env = &mut config.runtime_env;
            let sizes = match value.key {
                "ring_task_window" => &mut env.ring_task_window,
                "ring_heap" => &mut env.ring_heap,
                _ => &mut env.ring_dep_pool,
            };
            *sizes = ring_sizes(&value)?;
            check(&config, value)?;
        }
    }
    Ok((runtime, config))
}

/// One size or four, each a number or text with a unit.
fn ring_sizes(value: &Value<'_>) -> Result<[u64; simpler_abi::RINGS]> {
    let spell = |it: &Value<'_>| it.as_text().map(str::to_owned).or(it.number());
    let items = value.as_list().unwrap_or(vec![*value]);
    let words: Option<Vec<_>> = items.iter().map(spell).collect();
    let sizes = words.and_then(|words| crate::RuntimeEnv::parse_sizes(&words.join(",")).ok());
    sizes.ok_or_else(|| value.must_be("a size such as 4096 or \"64KiB\", or a list of four"))
}
