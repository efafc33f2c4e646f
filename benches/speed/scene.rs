//! A scene of C++ sources, from the start of the process to its checked result.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use simpler::Worker;

use crate::{interleave, time};

/// The vector example of `hw-native-sys/simpler`, precompiled, as recorded on a machine of two CPUs.
const PEER_SECONDS: f64 = 0.563;

pub(crate) fn cached(_: &Worker) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let simpler = |line: &str, wanted: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_simpler"));
        command.args(line.split(' ')).current_dir(&folder);
        command.env("SIMPLER_CACHE_PATH", folder.path().join("cache"));
        time(|| {
            let output = command.output()?;
            let is_right = String::from_utf8_lossy(&output.stdout).contains(wanted);
            let errors = String::from_utf8_lossy(&output.stderr);
            ensure!(output.status.success() && is_right, "{line}: {errors}");
            Ok(())
        })
    };
    let run = |what: &str| simpler(&format!("run {what} --platform a2a3sim"), "correct");
    let scene = || run("mine --case default");
    simpler("new mine", "wrote")?;
    let [cold] = interleave(
        3,
        [&mut || {
            _ = fs::remove_dir_all(folder.path().join("cache"));
            scene()
        }],
    )?;
    // A file that has just been written is read at each look-up, and an older one is not.
    sleep(Duration::from_millis(2100));
    let [cached, built_in, start] = interleave(
        200,
        [&mut || scene(), &mut || run("vector"), &mut || {
            simpler("--version", "simpler")
        }],
    )?;

    println!(
        "us a process: the scene of `simpler new`, cached {}",
        cached.show(1e6)
    );
    for (name, other) in [
        ("the built-in vector workload", built_in),
        ("simpler --version", start),
        ("the scene with an empty cache", cold),
    ] {
        let ratio = cached.median() / other.median();
        println!("  {ratio:.3}x the time of {name}, {}", other.show(1e6));
    }
    println!(
        "  {:.0}x the speed recorded for the peer (indicative; the target is 10x)",
        PEER_SECONDS / cached.median()
    );
    Ok(())
}
