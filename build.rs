//! Embeds `include/`, so that an installed `simpler` compiles users' code without a checkout.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=include");
    let mut files = Vec::new();
    list(Path::new("include"), &mut files)?;
    files.sort();
    let mut table = String::new();
    for file in files {
        let name = file.strip_prefix("include").map_err(io::Error::other)?;
        let path = format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {file:?})");
        writeln!(table, "({name:?}, include_bytes!({path})),").map_err(io::Error::other)?;
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    fs::write(out.join("headers.rs"), format!("&[{table}]"))
}

fn list(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            list(&path, files)?;
        } else if path
            .extension()
            .is_some_and(|end| end == "h" || end == "hpp" || end == "ld")
        {
            files.push(path);
        }
    }
    Ok(())
}
