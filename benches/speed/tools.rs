//! The analysis commands on large inputs, beside the least that reading those inputs costs.
//!
//! `BENCH_CAPTURES` names a folder with `large/` and `small/`, the second a tenth the size. Each
//! holds `big.log` and `capture/`. GNU time measures the memory.

use std::fs::{self, File};
use std::hint::black_box;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use simpler::Worker;

use crate::{interleave, time};

const LOG: &str = "big.log";
const CAPTURE: &str = "capture";

/// A command, its input, and the name of the file that it is told to write with `-o`.
type Tool = (&'static str, &'static str, Option<&'static str>);

const TOOLS: [Tool; 9] = [
    ("strace-timing", LOG, None),
    ("swimlane-converter", CAPTURE, Some("trace.json")),
    ("swimlane-converter", CAPTURE, Some("trace.pftrace")),
    ("critical-path", CAPTURE, None),
    ("sched-overhead-analysis", CAPTURE, None),
    ("deps-viewer", CAPTURE, Some("graph.txt")),
    (
        "deps-viewer --edge-mode reduced",
        CAPTURE,
        Some("graph.txt"),
    ),
    ("deps-viewer --format html", CAPTURE, Some("graph.html")),
    ("hazards", CAPTURE, None),
];

pub(crate) fn against_bare_reads(_: &Worker) -> Result<()> {
    let Some(folder) = std::env::var_os("BENCH_CAPTURES") else {
        println!("skipped, as BENCH_CAPTURES names no inputs; see scripts/bench.sh");
        return Ok(());
    };
    let [large, small] = ["large", "small"].map(|size| Path::new(&folder).join(size));
    let scratch = tempfile::tempdir()?;
    for tool @ (command, input, output) in TOOLS {
        let bare = if input == LOG {
            count_lines
        } else {
            parse_both
        };
        let mut peak_kib = 0;
        let [tenth, whole, bare] = interleave(
            5,
            [
                &mut || Ok(run(tool, &small, scratch.path())?.0),
                &mut || {
                    let (elapsed, kib) = run(tool, &large, scratch.path())?;
                    peak_kib = peak_kib.max(kib);
                    Ok(elapsed)
                },
                &mut || time(|| bare(&large.join(input))),
            ],
        )?;
        print!(
            "{command}: {} ms, {:.2} times a bare read of {} ms, and {:.1} times a tenth of the \
             input; peak memory {} MiB",
            whole.show(1e3),
            whole.median() / bare.median(),
            bare.show(1e3),
            whole.median() / tenth.median(),
            peak_kib / 1024
        );
        if let Some(name) = output {
            let bytes = fs::metadata(scratch.path().join(name))?.len();
            print!("; {name} has {:.1} MB", bytes as f64 / 1e6);
        }
        println!();
    }
    Ok(())
}

/// How long the command took, and the most KiB that it held.
fn run((words, input, output): Tool, folder: &Path, scratch: &Path) -> Result<(Duration, u64)> {
    // A child of this process would inherit its peak, so a small one stands between.
    let (mut command, peak) = (Command::new("time"), scratch.join("peak"));
    command.args(["-q", "-f", "%M", "-o"]).arg(&peak);
    command.arg(env!("CARGO_BIN_EXE_simpler"));
    command.args(words.split(' ')).arg(folder.join(input));
    if let Some(name) = output {
        command.arg("-o").arg(scratch.join(name));
    }
    let elapsed = time(|| {
        let ran = command.stdout(Stdio::null()).output();
        let ran = ran.context("cannot start GNU time")?;
        let said = String::from_utf8_lossy(&ran.stderr);
        // The large capture repeats one run on the same tensors, so it does have hazards.
        ensure!(
            ran.status.success() || said.ends_with(" hazards\n"),
            "{words}: {said}"
        );
        Ok(())
    })?;
    Ok((elapsed, fs::read_to_string(peak)?.trim().parse()?))
}

fn count_lines(log: &Path) -> Result<()> {
    let (mut text, mut lines) = (BufReader::with_capacity(1 << 16, File::open(log)?), 0u64);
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
