//! The predictions as text.

use std::fmt::{self, Display, Formatter};

use super::{Change, Prediction, Report};
use crate::render::text::{Align, Table, figure, micros};

impl Display for Change {
    /// As the flags that ask for it.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let scale = |(kernel, factor): &(String, f64)| format!("--scale {kernel}={factor}");
        let mut flags = Vec::from_iter(self.scale.iter().map(scale));
        let counts = [("aic", self.aic), ("aiv", self.aiv)].into_iter();
        let counts = counts.filter_map(|(kind, count)| Some(format!("{kind}={}", count?)));
        let counts = counts.reduce(|all, next| format!("{all},{next}"));
        flags.extend(counts.map(|counts| format!("--cores {counts}")));
        flags.extend(self.no_overhead.then(|| "--no-overhead".to_owned()));
        f.write_str(&flags.join(" "))
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{}\nMakespan on {} AIC and {} AIV: {:.1} us\nReplayed with no change: {:.1} us (from {:.1} to {:.1})",
            self.basis,
            self.cores.aic,
            self.cores.aiv,
            micros(self.makespan_ns),
            micros(self.replayed.mean_ns),
            micros(self.replayed.least_ns),
            micros(self.replayed.most_ns)
        )?;
        if !self.halvings.is_empty() {
            let more = ["Executions", "Total(us)", "Rank by total"];
            let mut table = table("Kernel halved", &more);
            for it in &self.halvings {
                let [makespan, gain, percent] = it.prediction.cells();
                let total = figure(Some(micros(it.total.ns)), 1);
                let (count, rank) = (&it.executions, &it.rank_by_total);
                table.row(&[&it.name, &makespan, &gain, &percent, count, &total, rank]);
            }
            write!(f, "\n{table}")?;
        }
        let mut table = table("Change", &[]);
        for scenario in &self.scenarios {
            let [makespan, gain, percent] = scenario.prediction.cells();
            table.row(&[&scenario.change, &makespan, &gain, &percent]);
        }
        write!(f, "\n{table}")
    }
}

impl Prediction {
    fn cells(self) -> [String; 3] {
        // Adding 0 takes the sign off a loss that rounds to nothing.
        let rounded = |number: f64| (number * 10.0).round() / 10.0 + 0.0;
        let percent = self.gain_percent.map(|it| format!("{:.1}%", rounded(it)));
        [
            format!("{:.1}", micros(self.makespan_ns)),
            format!("{:.1}", rounded(self.gain_ns as f64 / 1e3)),
            percent.unwrap_or_else(|| "-".to_owned()),
        ]
    }
}

/// A column of labels, those of a prediction, and `more`.
fn table(label: &str, more: &[&str]) -> Table {
    let figures = ["Makespan(us)", "Gain(us)", "Gain"].iter().chain(more);
    let figures = figures.map(|&heading| (heading, Align::Right));
    Table::new([(label, Align::Left)].into_iter().chain(figures))
}
