//! What the diagnostics cost: when off, when on, and in memory.

use std::cell::Cell;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use simpler::{CallConfig, Worker};

use crate::graphs::{NANOS_PER_TASK, ONE_RUN, SHAPES, TASKS, output, peak_mib, plain, run};
use crate::interleave;

type Switch = fn(&mut CallConfig);

const SWITCHES: [(&str, Switch); 8] = [
    ("swimlane 1", |it| it.enable_chip_swimlane = 1),
    ("swimlane 2", |it| it.enable_chip_swimlane = 2),
    ("swimlane 4", |it| it.enable_chip_swimlane = 4),
    ("dependencies", |it| it.enable_dep_gen = true),
    ("PMU", |it| it.enable_pmu = 2),
    ("scope stats", |it| it.enable_scope_stats = true),
    ("args dump 3", |it| it.enable_dump_args = 3),
    ("args dump 2", |it| it.enable_dump_args = 2),
];

pub(crate) fn costs(worker: &Worker) -> Result<()> {
    let folder = tempfile::tempdir()?;
    for (shape, name) in SHAPES {
        for (diagnostic, switch) in SWITCHES {
            let mut config = CallConfig::default();
            let written = Cell::new(Duration::ZERO);
            config.output_prefix = folder.path().join(diagnostic);
            switch(&mut config);
            // Each task has half a dozen arguments, so fewer make as many records.
            let fewer = if config.enable_dump_args == 0 { 1 } else { 8 };
            let mut recorded = || {
                let [running, writing] = run(worker, shape, TASKS / fewer as usize, &config)?;
                written.set(writing * fewer);
                Ok(running * fewer)
            };
            let [off, on, writing] = interleave(
                7,
                [
                    &mut || plain(worker, shape, TASKS),
                    &mut recorded,
                    &mut || Ok(written.get()),
                ],
            )?;
            let [a, b, c] = [&off, &on, &writing].map(|samples| samples.show(NANOS_PER_TASK));
            let added = (on.median() - off.median()) * NANOS_PER_TASK;
            println!(
                "{name}, {diagnostic}: adds {added:.0} ns a task (off {a}, on {b}); writing takes {c}"
            );
        }
    }
    Ok(())
}

pub(crate) fn memory(_: &Worker) -> Result<()> {
    for (_, name) in SHAPES {
        let peak = peak_mib(&[name, "1000000", "recorded"])?;
        println!("{name}, 1000000 tasks with level 4 and dependencies: peak memory {peak:.1} MiB");
    }
    Ok(())
}

/// Instructions a task, as the difference of two runs on one CPU, where no thread spins.
fn instructions(program: &Path, shape: &str) -> Result<f64> {
    const SIZES: [usize; 2] = [40_000, 140_000];
    let file = tempfile::NamedTempFile::new()?;
    let count = |tasks: usize| {
        let out = format!("--callgrind-out-file={}", file.path().display());
        let tasks = tasks.to_string();
        let program = program.to_str().context("the path is not UTF-8")?;
        output(
            "taskset",
            &[
                "-c",
                "0",
                "valgrind",
                "--tool=callgrind",
                &out,
                program,
                ONE_RUN,
                shape,
                &tasks,
            ],
        )?;
        let text = std::fs::read_to_string(file.path())?;
        let total = text.lines().find_map(|line| line.strip_prefix("summary: "));
        anyhow::Ok(total.context("callgrind gave no summary")?.parse::<f64>()?)
    };
    Ok((count(SIZES[1])? - count(SIZES[0])?) / (SIZES[1] - SIZES[0]) as f64)
}

pub(crate) fn when_off(_: &Worker) -> Result<()> {
    let bare =
        std::env::var_os("BENCH_WITHOUT_DFX").context("run this through scripts/bench.sh")?;
    for (_, name) in SHAPES {
        let with = instructions(&std::env::current_exe()?, name)?;
        let without = instructions(bare.as_ref(), name)?;
        println!(
            "{name}, instructions a task: {with:.0} with dfx off, {without:.0} without it; {:+.1}%",
            100.0 * (with / without - 1.0)
        );
    }
    Ok(())
}
