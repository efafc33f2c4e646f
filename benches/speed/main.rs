//! Measures each speed target beside its baseline, in one run. `scripts/bench.sh` installs the C++
//! baselines and starts this; words after it pick sections.

mod diagnostics;
mod graphs;
mod isolation;
mod kernels;
mod latency;
mod node;
mod sanitizer;
mod scene;
mod serial;
mod tiles;
mod tools;

use std::time::{Duration, Instant};

use anyhow::Result;
use simpler::{LogLevel, Platform, Worker};

type Section = fn(&Worker) -> Result<()>;

const SECTIONS: [(&str, Section); 16] = [
    ("graphs", graphs::against_baselines),
    ("host-built", graphs::built_on_host),
    ("scale", graphs::at_scale),
    ("diagnostics", diagnostics::costs),
    ("memory", diagnostics::memory),
    ("instructions", diagnostics::when_off),
    ("vector", latency::warm_vector),
    ("isolation", isolation::against_in_process),
    ("node", node::costs),
    ("scene", scene::cached),
    ("matmul", kernels::matmul),
    ("attention", kernels::attention),
    ("tiles", tiles::against_openblas),
    ("tile-checks", tiles::checks),
    ("sanitizer", sanitizer::costs),
    ("tools", tools::against_bare_reads),
];

fn main() -> Result<()> {
    simpler::set_log_level(LogLevel::Warn);
    let words: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    if let [word, shape, tasks, rest @ ..] = &words[..]
        && word == graphs::ONE_RUN
    {
        return match shape.as_str() {
            sanitizer::ONE_RUN => sanitizer::one_run(tasks.parse()?, rest.first()),
            _ => graphs::one_run(shape, tasks.parse()?, !rest.is_empty()),
        };
    }
    let names = SECTIONS.map(|section| section.0);
    if let Some(word) = words.iter().find(|word| !names.contains(&word.as_str())) {
        anyhow::bail!("no section {word:?}; there are {}", names.join(", "));
    }
    println!(
        "{} CPUs; medians, with the fastest and slowest in brackets",
        std::thread::available_parallelism()?
    );
    for (name, section) in SECTIONS {
        if words.is_empty() || words.iter().any(|word| word == name) {
            println!("\n== {name}");
            section(&Worker::new(Platform::A2a3Sim)?)?;
        }
    }
    Ok(())
}

/// Sorted measurements of one thing, in seconds.
struct Samples(Vec<f64>);

impl Samples {
    fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }

    /// The median and the range, in a unit of which a second has `scale`.
    fn show(&self, scale: f64) -> String {
        let [low, median, high] =
            [self.0[0], self.median(), self.0[self.0.len() - 1]].map(|it| it * scale);
        format!("{median:.0} [{low:.0}, {high:.0}]")
    }
}

/// Takes the measurements in turn, `rounds` times after one warm-up, so that a noisy stretch of
/// time hits them all alike.
fn interleave<const N: usize>(
    rounds: usize,
    mut measurements: [&mut dyn FnMut() -> Result<Duration>; N],
) -> Result<[Samples; N]> {
    let mut samples = [const { Vec::new() }; N];
    for round in 0..=rounds {
        for (measure, samples) in measurements.iter_mut().zip(&mut samples) {
            let seconds = measure()?.as_secs_f64();
            samples.extend((round > 0).then_some(seconds));
        }
    }
    samples
        .iter_mut()
        .for_each(|samples| samples.sort_by(f64::total_cmp));
    Ok(samples.map(Samples))
}

fn time<T, E: Into<anyhow::Error>>(work: impl FnOnce() -> Result<T, E>) -> Result<Duration> {
    let start = Instant::now();
    work().map_err(Into::into)?;
    Ok(start.elapsed())
}
