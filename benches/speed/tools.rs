//! The analysis commands on large inputs, beside the least that reading those inputs costs.
//!
//! `BENCH_CAPTURES` names a folder with `large/` and `small/`, the second a tenth the size. Each
//! holds `big.log` and `capture/`. GNU time measures the memory.

use std::fs::{self, File};
use std::hint::black_box;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use simpler::Worker;

use crate::{interleave, time};

/// `LOG` and `CAPTURE` stand for the inputs. What follows `-o` is written in a scratch folder.
const COMMANDS: [&str; 17] = [
    YARDSTICK,
    "sched-overhead-analysis CAPTURE",
    "swimlane-converter CAPTURE -o trace.json",
    "swimlane-converter CAPTURE -o trace.pftrace",
    "deps-viewer CAPTURE -o graph.txt",
    "deps-viewer CAPTURE --edge-mode reduced -o graph.txt",
    "deps-viewer CAPTURE --edge-mode reduced_dataflow -o graph.txt",
    "deps-viewer CAPTURE --format html -o graph.html",
    "what-if CAPTURE --scale 0=0.5",
    "what-if CAPTURE --cores aic=24,aiv=48 --no-overhead",
    "what-if CAPTURE",
    "hazards CAPTURE",
    "diff CAPTURE CAPTURE_AGAIN",
    "report CAPTURE",
    "strace-timing LOG",
    "strace-timing LOG --rounds-table",
    "diff LOG LOG_AGAIN",
];
/// The other commands that read a capture are compared with this one too.
const YARDSTICK: &str = "critical-path CAPTURE";
const LOG: &str = "big.log";
const CAPTURE: &str = "capture";

pub(crate) fn against_bare_reads(_: &Worker) -> Result<()> {
    let Some(folder) = std::env::var_os("BENCH_CAPTURES") else {
        println!("skipped, as BENCH_CAPTURES names no inputs; see scripts/bench.sh");
        return Ok(());
    };
    let folder = fs::canonicalize(folder)?;
    let mut yardstick = None;
    let mut failures = 0;
    for line in COMMANDS {
        match measure(
            line,
            &folder,
            yardstick.filter(|_| line.contains("CAPTURE")),
        ) {
            Ok(seconds) if line == YARDSTICK => yardstick = Some(seconds),
            Ok(_) => {}
            Err(error) => {
                println!("{line}: failed: {error:#}");
                failures += 1;
            }
        }
    }
    ensure!(failures == 0, "{failures} commands failed");
    Ok(())
}

/// Prints a command's figures, and gives its seconds on the large input.
fn measure(line: &str, folder: &Path, yardstick: Option<f64>) -> Result<f64> {
    let [large, small] = ["large", "small"].map(|size| folder.join(size));
    let scratch = tempfile::tempdir()?;
    let mut peak_kib = 0;
    let [tenth, whole, bare] = interleave(
        5,
        [
            &mut || Ok(run(line, &small, scratch.path())?.0),
            &mut || {
                let (elapsed, kib) = run(line, &large, scratch.path())?;
                peak_kib = peak_kib.max(kib);
                Ok(elapsed)
            },
            &mut || match line.contains("LOG") {
                true => time(|| count_lines(&large.join(LOG))),
                false => time(|| parse_both(&large.join(CAPTURE))),
            },
        ],
    )?;
    print!(
        "{line}: {} ms, {:.2} times a bare read of {} ms, and {:.1} times a tenth of the input; \
         peak memory {} MiB",
        whole.show(1e3),
        whole.median() / bare.median(),
        bare.show(1e3),
        whole.median() / tenth.median(),
        peak_kib / 1024
    );
    if let Some(seconds) = yardstick {
        print!("; {:.2} times critical-path", whole.median() / seconds);
    }
    if let Some((_, name)) = line.split_once(" -o ") {
        let bytes = fs::metadata(scratch.path().join(name))?.len();
        print!("; {name} has {:.1} MB", bytes as f64 / 1e6);
    }
    println!();
    Ok(whole.median())
}

/// How long the command took, and the most KiB that it held.
fn run(line: &str, inputs: &Path, scratch: &Path) -> Result<(Duration, u64)> {
    let [peak, stdout] = ["peak", "stdout"].map(|name| scratch.join(name));
    // A child of this process would inherit its peak, so a small one stands between.
    let mut command = Command::new("time");
    command.args(["--quiet", "-f", "%M", "-o"]).arg(&peak);
    command.arg(env!("CARGO_BIN_EXE_simpler"));
    command.args(line.split(' ').map(|word| match word {
        "LOG" => inputs.join(LOG),
        "CAPTURE" => inputs.join(CAPTURE),
        // By another path, since `diff` would load one path only once.
        "LOG_AGAIN" => inputs.join(CAPTURE).join("..").join(LOG),
        "CAPTURE_AGAIN" => inputs.join(CAPTURE).join("..").join(CAPTURE),
        _ => word.into(),
    }));
    command.current_dir(scratch).stdout(File::create(&stdout)?);
    let elapsed = time(|| {
        let ran = command.output().context("cannot start GNU time")?;
        let has_findings = line.starts_with("hazards")
            && ran.status.code() == Some(1)
            && fs::metadata(&stdout)?.len() != 0;
        let said = String::from_utf8_lossy(&ran.stderr);
        ensure!(ran.status.success() || has_findings, "{}", said.trim_end());
        Ok(())
    })?;
    Ok((elapsed, fs::read_to_string(peak)?.trim().parse()?))
}

fn count_lines(log: &Path) -> Result<()> {
    let mut text = BufReader::with_capacity(1 << 16, File::open(log)?);
    let mut lines = 0u64;
    while text.skip_until(b'\n')? != 0 {
        lines += 1;
    }
    black_box(lines);
    Ok(())
}

fn parse_both(capture: &Path) -> Result<()> {
    let text = fs::read_to_string(capture.join("chip_swimlane_records.json"))?;
    black_box(serde_json::from_str::<bare::Swimlane>(&text)?);
    let text = fs::read_to_string(capture.join("deps.json"))?;
    black_box(serde_json::from_str::<bare::Deps>(&text)?);
    Ok(())
}

/// The fields that an analysis of time needs. The parser skips the rest, such as every tensor.
#[expect(dead_code, reason = "they are parsed and never used")]
mod bare {
    use serde::Deserialize;

    #[derive(Deserialize)]
    pub(super) struct Swimlane<'a> {
        aicore_tasks: Vec<[u64; 6]>,
        aicpu_tasks: Vec<[u64; 4]>,
        #[serde(borrow)]
        aicpu_scheduler_phases: Vec<Vec<Phase<'a>>>,
    }

    #[derive(Deserialize)]
    struct Phase<'a> {
        kind: &'a str,
        start_cycles: u64,
        end_cycles: u64,
        loop_iter: u32,
        tasks_processed: u32,
    }

    #[derive(Deserialize)]
    pub(super) struct Deps<'a> {
        #[serde(borrow)]
        tasks: Vec<Task<'a>>,
        edges: Vec<Edge<'a>>,
    }

    #[derive(Deserialize)]
    struct Task<'a> {
        task_id: &'a str,
        kernel_ids: [i32; 3],
    }

    #[derive(Deserialize)]
    struct Edge<'a> {
        pred: &'a str,
        succ: &'a str,
    }
}
