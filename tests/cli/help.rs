//! What the command says about itself.

use std::process::Command;

use super::{Folder, outcome};

#[test]
fn bash_completes_commands_flags_and_values() {
    let script = Folder::with(&[]).run(&["completions", "bash"]).stdout;
    let folder = Folder::with(&[("script", &script)]);
    for (typed, completed) in [
        ("simpler stra", "strace-timing"),
        ("simpler run --enable-de", "--enable-dep-gen"),
        ("simpler run --sim-clock v", "virtual"),
    ] {
        let press_tab = r#"source ./script; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _simpler simpler "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
        let mut bash = Command::new("bash");
        outcome(
            bash.current_dir(&folder.0)
                .args(["-c", press_tab, "-", typed]),
        )
        .prints(completed);
    }
}
