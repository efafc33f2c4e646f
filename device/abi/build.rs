//! Hashes this crate's code, which is every layout that the host and an AICPU image share.
//! Comments, spacing and unit tests do not count.

#[allow(unreachable_pub)]
#[path = "src/hash.rs"]
mod hash;

use std::{fs, io};

fn main() -> io::Result<()> {
    let entries = fs::read_dir("src")?
        .chain(fs::read_dir("src/pmu")?)
        .map(|entry| Ok(entry?.path()));
    let mut files = entries.collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "rs"));
    files.sort();
    let mut hash = hash::Fnv::EMPTY;
    for file in files {
        let text = fs::read_to_string(file)?;
        let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
        let code = lines.filter(|line| !line.trim_start().starts_with("//"));
        for word in code.flat_map(str::split_whitespace) {
            hash = hash.with(word.as_bytes());
        }
    }
    println!("cargo::rustc-env=ABI_LAYOUT_HASH={:x}", hash.0);
    println!("cargo::rerun-if-changed=src");
    Ok(())
}
