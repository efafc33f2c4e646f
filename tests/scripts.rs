//! `onboard-run.sh` and `collect-device-logs.sh`, against mock commands and a mock `npu-smi`.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::{env, fs};

use tempfile::TempDir;

const RUN: &str = "onboard-run.sh";
const COLLECT: &str = "collect-device-logs.sh";
/// A command that says when it runs, and ends when its input does.
const HOLD: &str = "echo ready; cat";

/// A working folder, with a space in its path, that has its own locks and `npu-smi`.
struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        let machine = Self(TempDir::with_prefix("a machine ").unwrap());
        machine.smi("echo healthy");
        machine
    }

    /// A child writes the mock: were it open here, another test's fork could keep it from starting.
    fn smi(&self, shell: &str) {
        let write = r#"mkdir -p bin; printf '#!/bin/sh\n%s\n' "$0" >bin/npu-smi; chmod +x bin/*"#;
        expect(&mut self.shell(write, &[shell]), 0);
    }

    fn shell(&self, code: &str, args: &[&str]) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", code]).args(args).current_dir(&self.0);
        command
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn write(&self, file: &str, text: &str) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), text).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap_or_else(|error| panic!("{file}: {error}"))
    }

    /// The files beneath `folder`, sorted.
    fn files(&self, folder: &str) -> Vec<String> {
        let mut find = Command::new("find");
        find.arg(self.path(folder));
        let found = find.args(["-type", "f", "-printf", "%P\n"]).output();
        let found = String::from_utf8(found.unwrap().stdout).unwrap();
        let mut files = Vec::from_iter(found.lines().map(str::to_owned));
        files.sort();
        files
    }

    fn script(&self, name: &str, flags: &str) -> Command {
        let scripts = Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts");
        let path = env::var("PATH").unwrap();
        // Tests started in the background inherit an ignored INT, which no script can trap.
        let mut command = Command::new("env");
        command
            .arg("--default-signal=INT")
            .arg(scripts.join(name))
            .args(flags.split_whitespace())
            .current_dir(&self.0)
            .env_clear()
            .env("PATH", format!("{}:{path}", self.path("bin").display()))
            .env("HOME", self.0.path())
            .env("SIMPLER_LOCK_PATH", self.path("locks"));
        command
    }

    /// Runs `shell` under `onboard-run.sh`, which waits for no log unless `flags` say so.
    fn run(&self, flags: &str, shell: &str) -> Command {
        let mut command = self.script(RUN, &format!("--log-wait 0 {flags}"));
        command.args(["--", "bash", "-c", shell, "mock"]);
        command
    }
}

/// Returns the standard error of `command`, which must end with `status`.
#[track_caller]
fn expect(command: &mut Command, status: i32) -> String {
    stderr_of(&command.output().unwrap(), status)
}

#[track_caller]
fn stderr_of(output: &Output, status: i32) -> String {
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(status), "{stderr}");
    stderr
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

fn spawn(command: &mut Command) -> Child {
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command.stderr(Stdio::piped()).spawn().unwrap()
}

fn next_line(stream: &mut Option<impl Read>) -> String {
    let mut lines = BufReader::new(stream.as_mut().unwrap()).lines();
    lines.next().unwrap().unwrap()
}

fn start(command: &mut Command) -> Child {
    let mut child = spawn(command);
    assert_eq!(next_line(&mut child.stdout), "ready");
    child
}

fn signal(child: &Child, name: &str) {
    let kill = format!("kill -s {name} {}", child.id());
    expect(Command::new("sh").args(["-c", &kill]), 0);
}

#[test]
fn a_failed_run_is_bundled_with_its_late_logs() {
    let machine = Machine::new();
    machine.smi("echo \"health of $1: OK\"");
    machine.write("outputs/old/trace.json", "old");
    machine.write("outputs/old/rewritten.json", "old");
    let mock = r#"
        echo out; echo first >&2; echo second >/dev/stderr
        mkdir "outputs/new run"; echo new >"outputs/new run/a trace.json"
        echo new >outputs/old/rewritten.json
        cd "$ASCEND_PROCESS_LOG_PATH" && mkdir -p debug/device-0
        for line in 1 2 3; do
            sleep 0.2; echo $line >>debug/device-0/device-$$_1.log
        done &>/dev/null &
        exit 3"#;
    let output = machine.run("--output b --log-wait 30", mock).output();
    let output = output.unwrap();

    assert_has(&stderr_of(&output, 3), "first\nsecond\n");
    assert_eq!(output.stdout, b"out\n");
    assert_eq!(machine.read("b/stdout.txt"), "out\n");
    assert_eq!(machine.read("b/stderr.txt"), "first\nsecond\n");
    let logs = machine.files("b/logs");
    assert_eq!(machine.read(&format!("b/logs/{}", logs[0])), "1\n2\n3\n");
    let artifacts = ["new run/a trace.json", "old/rewritten.json"];
    assert_eq!(machine.files("b/artifacts"), artifacts);
    assert_eq!(machine.read("b/npu-smi.txt"), "health of info: OK\n");
    assert_has(&machine.read("b/run.txt"), "status: 3\n");
    assert_eq!(machine.read("b/collected.txt").lines().count(), 1);
}

#[test]
fn artifacts_follow_the_output_prefix_and_leave_out_bundles() {
    let machine = Machine::new();
    let prefixes: [&[_]; 2] = [
        &["--output-prefix", "my runs"],
        &["--output-prefix=my runs"],
    ];
    for (bundle, prefix) in ["a", "b"].into_iter().zip(prefixes) {
        let mock = format!("mkdir -p 'my runs' outputs; touch 'my runs/{bundle}.json' outputs/x");
        let mut run = machine.run(&format!("--output={bundle}"), &mock);
        expect(run.args(prefix), 0);
        let made = [format!("{bundle}.json")];
        assert_eq!(machine.files(&format!("{bundle}/artifacts")), made);
    }

    // Both bundles go under outputs/, and the second appears while the first is open.
    let first = start(&mut machine.run("", HOLD));
    expect(&mut machine.run("--device 1", "true"), 0);
    stderr_of(&first.wait_with_output().unwrap(), 0);
    let files = machine.files("outputs");
    assert_eq!(files.iter().filter(|f| f.ends_with("/run.txt")).count(), 2);
    assert!(!files.iter().any(|file| file.contains("artifacts/")));
}

#[test]
fn the_lock_follows_the_logical_device() {
    let machine = Machine::new();
    let mut holder = machine.run("--device 1", HOLD);
    let holder = start(holder.env("ASCEND_RT_VISIBLE_DEVICES", "2,5"));

    expect(&mut machine.run("--device 1,2 --lock-timeout 0", "true"), 0);
    let mut refused = machine.run("--lock-timeout 0", "touch ran");
    let refusal = expect(refused.args(["--device", "4-6"]), 75);
    assert_has(&refusal, "logical device 5 is still in use");

    let mut waiter = spawn(&mut machine.run("--device 5", "touch ran"));
    assert_has(&next_line(&mut waiter.stderr), "waiting up to 600 s");
    assert!(!machine.path("ran").exists());
    stderr_of(&holder.wait_with_output().unwrap(), 0);
    stderr_of(&waiter.wait_with_output().unwrap(), 0);
    assert!(machine.path("ran").exists());
}

#[test]
fn the_lock_lasts_as_long_as_the_run_and_no_longer() {
    let machine = Machine::new();
    let attempt = || machine.run("--lock-timeout 0", "true");
    let mut parent = start(&mut machine.run("", "echo ready; cat <&0 &>/dev/null &"));
    let input = parent.stdin.take();
    assert!(parent.wait().unwrap().success());
    expect(&mut attempt(), 0);
    drop(input);

    let mut orphaned = start(&mut machine.run("", HOLD));
    let input = orphaned.stdin.take();
    orphaned.kill().unwrap();
    orphaned.wait().unwrap();
    expect(&mut attempt(), 75);
    drop(input);
    expect(&mut machine.run("--lock-timeout 30", "true"), 0);
}

#[test]
fn a_process_that_is_left_behind_with_the_device_keeps_it_locked() {
    let machine = Machine::new();
    let leave = r#"private=("$SIMPLER_HELD_LOCK_PATH"/*/*.lock); exec 9<"$private"; flock 9
        echo ready; cat <&0 &>/dev/null &"#;
    let mut parent = start(&mut machine.run("", leave));
    let input = parent.stdin.take();
    assert!(parent.wait().unwrap().success());
    expect(&mut machine.run("--lock-timeout 0", "true"), 75);
    drop(input);
    expect(&mut machine.run("--lock-timeout 30", "true"), 0);
}

#[test]
fn signals_reach_the_command_and_its_status_is_kept() {
    let machine = Machine::new();
    for name in ["INT", "TERM"] {
        // The trap runs only once the inner shell has ended, so the signal must reach that too.
        let mock = format!("trap 'echo got {name}; exit 7' {name}; sh -c 'echo ready; exec cat'");
        let mut child = start(&mut machine.run(&format!("--output {name}"), &mock));
        let _input = child.stdin.take();
        signal(&child, name);
        stderr_of(&child.wait_with_output().unwrap(), 7);
        let stdout = machine.read(&format!("{name}/stdout.txt"));
        assert_eq!(stdout, format!("ready\ngot {name}\n"));
    }
}

#[test]
fn a_second_interrupt_kills_a_stubborn_command() {
    let machine = Machine::new();
    let mock = "trap 'echo no' INT; echo ready; while :; do sleep 0.05; done";
    let mut child = start(&mut machine.run("--output b", mock));
    signal(&child, "INT");
    assert_eq!(next_line(&mut child.stdout), "no");
    signal(&child, "INT");
    stderr_of(&child.wait_with_output().unwrap(), 137);
    assert_has(&machine.read("b/run.txt"), "status: 137\n");
    assert_eq!(machine.read("b/npu-smi.txt"), "healthy\n");
}

#[test]
fn a_closed_reader_costs_neither_the_run_nor_the_bundle() {
    let machine = Machine::new();
    let mock = "echo ready; cat; seq 50000; seq 50000 >&2; exit 4";
    let mut child = start(&mut machine.run("--output b", mock));
    drop((child.stdout.take(), child.stderr.take()));
    assert_eq!(child.wait().unwrap().code(), Some(4));
    assert!(machine.read("b/stdout.txt").ends_with("\n50000\n"));
    assert_eq!(machine.read("b/npu-smi.txt"), "healthy\n");
}

#[test]
fn an_unknown_command_is_bundled_too() {
    let machine = Machine::new();
    let flags = "--log-wait 0 --output b -- no-such-command";
    expect(&mut machine.script(RUN, flags), 127);
    assert_has(&machine.read("b/stderr.txt"), "no-such-command");
    assert_has(&machine.read("b/collected.txt"), "no device log arrived");
}

#[test]
fn logs_are_chosen_by_device_and_pid() {
    let machine = Machine::new();
    let wanted = [
        "debug/device-1/device-42_1.log",
        "debug/plog/plog-42_1.log",
        "run/device-1/device-42_1.log",
    ];
    let others = [
        "debug/device-1/device-421_1.log",
        "debug/device-10/device-42_1.log",
        "debug/plog/plog-142_1.log",
    ];
    // Each root beats the ones before it.
    let roots = [
        ("HOME", "home", "home/ascend/log"),
        ("ASCEND_WORK_PATH", "work", "work/log"),
        ("ASCEND_PROCESS_LOG_PATH", "own logs", "own logs"),
    ];
    let mut collect = machine.script(COLLECT, "--device 1 --pid 42 --log-wait 0 --output b");
    for (variable, value, root) in roots {
        for file in wanted.iter().chain(&others) {
            machine.write(&format!("{root}/{file}"), root);
        }
        expect(collect.env(variable, value), 0);
        assert_eq!(machine.files("b/logs"), wanted);
        assert_eq!(machine.read(&format!("b/logs/{}", wanted[0])), root);
    }
}

#[test]
fn a_collection_replaces_no_file_of_the_users() {
    let machine = Machine::new();
    machine.write("ascend/log/.keep", "");
    for (folder, name) in [("a", "a/npu-smi.txt"), ("b", "b/collected.txt")] {
        machine.write(name, "mine");
        let mut collect = machine.script(COLLECT, &format!("--log-wait 0 --output {folder}"));
        assert_has(&expect(&mut collect, 2), "is in the way");
        assert_eq!(machine.read(name), "mine");
    }
}

#[test]
fn a_log_that_keeps_growing_is_cut_short_and_flagged() {
    let machine = Machine::new();
    machine.write("ascend/log/debug/device-0/device-1_1.log", "");
    let grow = "while echo line >>ascend/log/debug/device-0/device-1_1.log; do sleep 0.05; done";
    let mut writer = spawn(&mut machine.shell(grow, &[]));
    let output = machine.script(COLLECT, "--log-wait 1 --output b").output();
    writer.kill().unwrap();
    writer.wait().unwrap();
    assert_has(&stderr_of(&output.unwrap(), 0), "may be incomplete");
    assert_has(
        &machine.read("b/logs/debug/device-0/device-1_1.log"),
        "line",
    );
}

#[test]
fn an_npu_smi_that_fails_hangs_or_is_absent_is_noted() {
    let machine = Machine::new();
    machine.write("ascend/log/.keep", "");
    let mut collect = machine.script(COLLECT, "--log-wait 0 --smi-timeout 1 --output b");
    for (mock, note) in [
        ("echo partial; exit 9", "npu-smi failed with status 9"),
        (
            "echo partial; sleep 60",
            "npu-smi did not answer within 1 s",
        ),
    ] {
        machine.smi(mock);
        expect(&mut collect, 0);
        assert_eq!(machine.read("b/npu-smi.txt"), format!("partial\n{note}\n"));
    }

    // Only the tools that the script needs, since this machine may have a real npu-smi.
    let link = r#"mkdir tools; for tool; do ln -s "$(command -v "$tool")" tools; done"#;
    let tools = ["sh", "env", "bash", "mkdir", "realpath", "timeout"];
    expect(&mut machine.shell(link, &tools), 0);
    expect(collect.env("PATH", machine.path("tools")), 0);
    assert_has(&machine.read("b/collected.txt"), "npu-smi is not on PATH");
}

#[test]
fn bad_arguments_are_named_before_anything_runs() {
    let machine = Machine::new();
    machine.write("full/file", "");
    for (script, flags, complaint) in [
        (RUN, "", "no command"),
        (RUN, "--", "no command"),
        (RUN, "touch ran", "'touch'; the command goes after --"),
        (RUN, "--output -- touch ran", "--output needs a value"),
        (RUN, "--output full -- touch ran", "not an empty folder"),
        (RUN, "--device x -- touch ran", "not 'x'"),
        (RUN, "--device 3-1 -- touch ran", "runs backwards"),
        (RUN, "--log-wait soon -- touch ran", "not 'soon'"),
        (RUN, "--smi-timeout 0 -- touch ran", "1 or more"),
        (RUN, "--lock-dir full/file -- touch ran", "--lock-dir"),
        (COLLECT, "", "--output is required"),
        (COLLECT, "--output", "--output needs a value"),
        (COLLECT, "--output b --pid -1", "not '-1'"),
        (COLLECT, "--output b --log-root nowhere", "nowhere"),
        (COLLECT, "--output b --fast", "'--fast'"),
    ] {
        assert_has(&expect(&mut machine.script(script, flags), 2), complaint);
    }
    for (visible, complaint) in [
        ("", "there is no device 1"),
        ("4", "there is no device 1"),
        ("1, 2", "there is no device 1"),
        ("3,2", "does not ascend"),
        ("2,2", "does not ascend"),
    ] {
        let mut run = machine.run("--device 1", "touch ran");
        let run = run.env("ASCEND_RT_VISIBLE_DEVICES", visible);
        assert_has(&expect(run, 2), complaint);
    }
    assert_eq!(machine.files(""), ["bin/npu-smi", "full/file"]);

    for script in [RUN, COLLECT] {
        let help = machine.script(script, "--help").output().unwrap();
        stderr_of(&help, 0);
        assert!(help.stdout.starts_with(b"Usage: "));
    }
}
