//! The predictions in words, and the changes as each kind of caller asks for them.

use std::fmt::{self, Display, Formatter};

use crate::passes::what_if::{Caveat, Change, Prediction, Report, Resized, ScenarioKind};
use crate::render::text::{Align, Table, counted, figure, micros, time};
use crate::render::{Document, Language, Setting};

impl Report {
    /// The report, with its changes spelled for `language`.
    pub fn document(&self, language: Language) -> Document {
        let mut document = Document::new();
        document.verbatim(&self.basis);
        let replayed = self.replayed;
        document.fact("Graph", self.task_counts);
        document.fact(
            format_args!(
                "Makespan on {} AIC and {} AIV",
                self.cores.aic, self.cores.aiv
            ),
            format_args!("{:.1} us", micros(self.makespan_ns)),
        );
        let [mean, least, most] =
            [replayed.mean_ns, replayed.least_ns, replayed.most_ns].map(micros);
        document.fact(
            "Replayed with no change",
            format_args!("{mean:.1} us (from {least:.1} to {most:.1})"),
        );
        if !self.halvings.is_empty() {
            let mut table = table(
                "Kernel halved",
                &["Executions", "Total(us)", "Rank by total"],
            );
            for it in &self.halvings {
                let [makespan, gain, percent] = cells(it.prediction);
                let total = figure(Some(micros(it.total.ns)), 1);
                let rank = &it.rank_by_total;
                table.row(&[
                    &(it.name.clone() + self.basis.grounds.mark(&it.name)),
                    &makespan,
                    &gain,
                    &percent,
                    &it.executions,
                    &total,
                    rank,
                ]);
            }
            document.table(table);
        }
        let mut table = table("Change", &[]);
        for scenario in &self.scenarios {
            let [makespan, gain, percent] = cells(scenario.prediction);
            table.row(&[&scenario.change.spell(language), &makespan, &gain, &percent]);
        }
        if !self.scenarios.is_empty() {
            document.table(table);
        }
        for resized in self.scenarios.iter().flat_map(|it| &it.resized) {
            document.note(assumption(resized, language));
        }
        if !self.halvings.is_empty() && !self.basis.is_partial {
            document.paragraph(self.advice());
        }
        document
    }

    /// Such as `give gemm 3 blocks (if its work divides evenly, that gains 902 us)`.
    pub(crate) fn block_advice(&self) -> Option<String> {
        let scenario = self.scenario(ScenarioKind::BetterBlocks)?;
        let Resized { name, blocks, .. } = scenario.resized.first()?;
        Some(format!(
            "give {name} {} (if its work divides evenly, that gains {})",
            counted(*blocks, "block"),
            time(scenario.prediction.gain()?)
        ))
    }

    /// Names only changes that gain more than the replays' noise.
    fn advice(&self) -> String {
        let kernel = (self.best_halving()).and_then(|it| {
            Some(format!(
                "speed up {} (halved, it gains {})",
                it.name,
                time(it.prediction.gain()?)
            ))
        });
        let blocks = self.block_advice();
        match Vec::from_iter(blocks.into_iter().chain(kernel))
            .join(", or ")
            .as_str()
        {
            "" => format!(
                "No kernel gains more than the noise of {} when halved.",
                time(self.noise_ns)
            ),
            advice => format!("Worth trying: {advice}."),
        }
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.document(Language::CommandLine).fmt(f)
    }
}

impl Change {
    /// The flags or arguments that ask for it.
    pub fn spell(&self, language: Language) -> String {
        let scale = (self.scale.iter()).map(|(kernel, by)| ("scale", format!("{kernel}={by}")));
        let blocks =
            (self.blocks.iter()).map(|(kernel, count)| ("blocks", format!("{kernel}={count}")));
        let counts = [("aic", self.aic), ("aiv", self.aiv)].into_iter();
        let counts = counts.filter_map(|(kind, count)| Some(format!("{kind}={}", count?)));
        let cores = counts
            .reduce(|all, next| format!("{all},{next}"))
            .map(|it| ("cores", it));
        let options = scale.chain(blocks).chain(cores);
        let mut words = Vec::from_iter(options.map(|(name, value)| option(name, &value, language)));
        let no_overhead = [
            "--no-overhead",
            "no_overhead",
            "no_overhead=True",
            "--no-overhead",
        ];
        words.extend(
            self.no_overhead
                .then(|| language.pick(no_overhead).to_owned()),
        );
        words.join(language.pick([" ", ", ", ", ", " "]))
    }
}

impl Display for Change {
    /// As the flags that ask for it.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spell(Language::CommandLine))
    }
}

/// One option of `what-if`. A C program has only the command.
fn option(name: &str, value: &str, language: Language) -> String {
    match language {
        Language::CommandLine | Language::C => format!("--{name} {value}"),
        Language::Rust => format!("{name} {value}"),
        Language::Python => format!("{name}={value:?}"),
    }
}

/// What is assumed of the work that a block does.
fn assumption(resized: &Resized, language: Language) -> String {
    let Resized {
        name,
        tasks,
        blocks_before,
        ..
    } = resized;
    let before = match blocks_before % tasks {
        0 => counted(blocks_before / tasks, "block").to_string(),
        _ => format!(
            "on average {:.1} blocks",
            *blocks_before as f64 / *tasks as f64
        ),
    };
    format!(
        "Assumed: the work of {name} divides evenly, so a task with {before} of {} gets {} of {}. If a \
         block also has a fixed cost, correct its time with {}.",
        time(resized.block_ns_before),
        resized.blocks,
        time(resized.block_ns),
        option("scale", &format!("{name}=FACTOR"), language),
    )
}

/// A caveat as a warning.
pub(crate) fn warning(caveat: &Caveat, language: Language) -> String {
    let unrecorded = |who| {
        format!(
            "the capture does not show the work of {who}, so the replay cannot be held back by it; \
             {} records it",
            language.spell(Setting::ChipSwimlane(4))
        )
    };
    match caveat {
        Caveat::SchedulersUnrecorded => unrecorded("the schedulers"),
        Caveat::OrchestratorUnrecorded => unrecorded("the orchestrator"),
        Caveat::PoorFit(miss) => format!(
            "with no change the replay is {miss:.0} off the measured makespan, so the run had waits \
             that the model lacks; take the predictions as rough"
        ),
        Caveat::FillsChip {
            kernel,
            before,
            after,
        } => format!(
            "{kernel} started on the whole chip at once, so its {before} blocks become {after} that \
             take as long; if they share one job out, add {}",
            option("blocks", &format!("{kernel}={after}"), language)
        ),
        Caveat::UnevenLanes([first, second]) => format!(
            "{first} and {second} share a MIX task; if one waits for the other, its time changes \
             too, so scale both"
        ),
    }
}

fn cells(prediction: Prediction) -> [String; 3] {
    // Adding 0 takes the sign off a loss that rounds to nothing.
    let rounded = |number: f64| (number * 10.0).round() / 10.0 + 0.0;
    let percent = (prediction.gain_percent).map(|it| format!("{:.1}%", rounded(it)));
    [
        format!("{:.1}", micros(prediction.makespan_ns)),
        format!("{:.1}", rounded(prediction.gain_ns as f64 / 1e3)),
        percent.unwrap_or_else(|| "-".to_owned()),
    ]
}

/// A column of labels, those of a prediction, and `more`.
fn table(label: &str, more: &[&str]) -> Table {
    let figures = ["Makespan(us)", "Gain(us)", "Gain"].iter().chain(more);
    let figures = figures.map(|&heading| (heading, Align::Right));
    Table::new([(label, Align::Left)].into_iter().chain(figures))
}
