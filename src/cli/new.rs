//! `simpler new`.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use simpler_analysis::text::Printable;

use crate::case::scene::{FILE_NAME, TEMPLATE};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: simpler new mine && simpler run mine/scene.toml")]
pub(crate) struct Args {
    /// The folder to write into, which is created if need be
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub(crate) fn run(Args { folder }: &Args) -> Result<()> {
    for path in TEMPLATE.map(|(name, _)| folder.join(name)) {
        let is_free = path.symlink_metadata().is_err();
        ensure!(
            is_free,
            "{} exists already, so nothing was written",
            path.display()
        );
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let mut created = Vec::new();
    let written = TEMPLATE.iter().try_for_each(|(name, text)| {
        let path = folder.join(name);
        let file = File::create_new(&path).inspect(|_| created.push(path.clone()));
        let written = file.and_then(|mut file| file.write_all(text.as_bytes()));
        written.with_context(|| format!("cannot write {}", path.display()))
    });
    if written.is_err() {
        // Half of a scene would be in the way of the next attempt.
        created.iter().for_each(|path| _ = fs::remove_file(path));
    }
    written?;
    let names = TEMPLATE.map(|(name, _)| name).join(", ");
    super::print(format_args!(
        "wrote {names} in {}\nnext: simpler run {}\n",
        Printable(folder.display()),
        Printable(as_word(&folder.join(FILE_NAME)))
    ))
}

/// `path` as it must be typed in a shell.
fn as_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let dot = if text.starts_with('-') { "./" } else { "" };
    match text
        .chars()
        .all(|it| it.is_alphanumeric() || "/._-".contains(it))
    {
        true => format!("{dot}{text}"),
        false => format!("'{dot}{}'", text.replace('\'', r"'\''")),
    }
}
