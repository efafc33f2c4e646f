//! Keeps the arrows pointing one way: model, then passes, then render.

use std::fs;
use std::path::{Path, PathBuf};

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let is_test = |path: &PathBuf| {
        ["tests", "tests.rs", "sample.rs"]
            .iter()
            .any(|it| path.ends_with(it))
    };
    let expand = |path: PathBuf| match path.is_dir() {
        true => sources(&path),
        false => vec![path],
    };
    paths.filter(|it| !is_test(it)).flat_map(expand).collect()
}

#[test]
fn no_model_or_pass_renders_or_spells_a_flag_and_no_pass_touches_a_file() {
    let everywhere = ["render::", "commands::", "maud", " --", "\"--", "(--"];
    let files = [
        "fs::",
        "File::open",
        "CaptureDir",
        "dir.find",
        "dir.require",
        "::read(",
        ".payload(",
    ];
    let mut faults = Vec::new();
    for (layer, banned) in [("model", &["passes::"][..]), ("passes", &files)] {
        for path in sources(
            &Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("src")
                .join(layer),
        ) {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|it| !it.starts_with("mod tests {"));
            for line in lines.filter(|it| !it.trim_start().starts_with("//")) {
                if everywhere.iter().chain(banned).any(|it| line.contains(it)) {
                    faults.push(format!("{}: {}", path.display(), line.trim()));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
