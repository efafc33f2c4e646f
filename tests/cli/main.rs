//! The `simpler` command, as a user runs it.

mod agreement;
mod analysis;
mod capture;
mod checks;
mod core_swimlane;
mod deps_viewer;
mod device_log;
mod diff;
mod dump_viewer;
mod environment;
mod every_command;
mod files;
mod findings;
mod grounds;
mod hazards;
mod help;
mod interrupts;
mod nodes;
mod paths;
mod pmu;
mod report;
mod run;
mod runtimes;
mod scenes;
mod scope_stats;
mod snapshots;
mod stored;
mod strace_timing;

use std::fs;
use std::process::Command;

use tempfile::TempDir;

/// A scratch folder that commands run in.
struct Folder(TempDir);

struct Outcome {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn with(files: &[(&str, &dyn ToString)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, contents) in files {
            let path = folder.0.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents.to_string()).unwrap();
        }
        folder
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_simpler"));
        // Without images, `--platform auto` takes the simulator even beside an NPU.
        command
            .current_dir(&self.0)
            .env("SIMPLER_IMAGES_PATH", "none")
            .args(args);
        command
    }

    fn run(&self, args: &[&str]) -> Outcome {
        outcome(&mut self.command(args))
    }
}

fn outcome(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    Outcome {
        code: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

impl Outcome {
    /// Asserts that stdout has this line, however it is spaced.
    #[track_caller]
    fn prints(&self, expected: &str) {
        let same = |line: &str| line.split_whitespace().eq(expected.split_whitespace());
        assert!(
            self.stdout.lines().any(same),
            "{}{}",
            self.stdout,
            self.stderr
        );
    }

    #[track_caller]
    fn tells(&self, code: i32, expected: &str) {
        assert!(
            self.code == code && self.stderr.contains(expected),
            "{}: {}",
            self.code,
            self.stderr
        );
    }
}
