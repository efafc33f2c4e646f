//! A comparison in words: how the run's length changed and why, what else changed, and every figure.

mod headline;

use std::cmp::Reverse;
use std::fmt::{self, Display};
use std::ptr;

use simpler_capture::log::span_names::RUNNER_RUN;

use crate::model::grounds::Grounds;
use crate::model::sort::ColdSort;
use crate::passes::diff::{
    Contribution, Explanation, FEW, Figure, GateStatus, Kind, MAKESPAN, Movement, Reason, Remedy,
    Report, Summary,
};
use crate::render::text::{Align, Table, counted, figure, micros, time};
use crate::render::{Document, Language, Setting};
use headline::heaviest;

/// How many figures or contributions a sentence names.
const SHOWN: usize = 3;

impl Report {
    /// The report, with its advice worded for `language`.
    pub fn document(&self, language: Language) -> Document {
        let mut document = Document::new();
        document.fact("A", &self.a).fact("B", &self.b);
        let [of_a, of_b] = [&self.a, &self.b].map(|side| side.grounds.caveats());
        for caveat in of_a
            .iter()
            .chain(of_b.iter().filter(|it| !of_a.contains(it)))
        {
            let side = match (of_a.contains(caveat), of_b.contains(caveat)) {
                (true, true) => "Both",
                (true, false) => "A",
                _ => "B",
            };
            document.line(format_args!("{side}: {caveat}"));
        }
        // A run that ended early is not a shorter one.
        let failures = [("B", &self.b), ("A", &self.a)].map(|(name, side)| side.failure(name));
        match Vec::from_iter(failures.into_iter().flatten())
            .join(" ")
            .as_str()
        {
            "" => self.lengths_in_words(&mut document),
            failures => _ = document.paragraph(failures),
        }
        if let Some((gate, limit)) = self.gate.as_ref().zip(self.fail_above_percent) {
            let outcome = match gate.outcome {
                GateStatus::Pass => "passed",
                GateStatus::Fail => "FAILED",
                GateStatus::Unsettled => "UNSETTLED",
            };
            document.line(format_args!("Gate at {limit}%: {outcome}."));
        }
        self.changes_in_words(&mut document, language);
        let grounds = Grounds::sum([&self.a.grounds, &self.b.grounds]);
        let same_table = |a: &Figure, b: &Figure| heading(a) == heading(b);
        for figures in self.figures.chunk_by(same_table) {
            document.table(table(figures, &grounds));
        }
        document
    }

    fn changes_in_words(&self, document: &mut Document, language: Language) {
        let overall = |movement| list(self.with(movement).filter(|it| it.part.is_none()));
        match overall(Movement::Slower).or_else(|| list(self.with(Movement::Slower))) {
            Some(slower) => document.paragraph(format_args!("Slower: {slower}")),
            None => document.paragraph("Nothing is slower by more than its noise."),
        };
        if let Some(faster) = overall(Movement::Faster) {
            document.line(format_args!("Faster: {faster}"));
        }
        let unknown = self.with(Movement::Unknown).count();
        if unknown != 0 {
            let rounds = language.pick(["--rounds", "more runs", "more runs", "more runs"]);
            document.note(format_args!(
                "Not judged: {} measured once. Spans need {rounds}, and stalls a folder of captures.",
                counted(unknown, "figure")
            ));
        }
        let is_once =
            |side: &Summary| side.captures == 1 && side.invocations < FEW && !side.is_virtual;
        if is_once(&self.a) && is_once(&self.b) {
            document.note(
                "With one round a side, a kernel's noise is that among its tasks, and runs may \
                 differ by more.",
            );
        }
        let resplit = self.figures.iter().filter_map(|it| {
            let [a, b] = it.executions_a_task?;
            Some(format!("{} from {a} to {b}", it.name))
        });
        if let Some(resplit) = sentence(resplit.collect()) {
            document.note(format_args!(
                "The executions of a task changed: {resplit}. \"All blocks\" is their sum, which is \
                 core time and not length."
            ));
        }
        if self.omits_host {
            document.note("On the virtual clock only the device's times are compared.");
        }
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.document(Language::CommandLine).fmt(f)
    }
}

impl Summary {
    /// A sentence, if one of its captures is partial or no run in its logs succeeded.
    fn failure(&self, name: &str) -> Option<String> {
        let has_whole_run = self.failed + self.unfinished < self.invocations.max(1);
        let cause = match &self.failure {
            Some(cause) => format!(": {}", cause.trim_end_matches('.')),
            None if has_whole_run => return None,
            None => String::new(),
        };
        Some(format!("{name} did not run to its end{cause}."))
    }
}

impl Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.input)?;
        if let Some(selection) = &self.selection {
            write!(f, ", inv {selection}")?;
        }
        let counts = [(self.captures, "capture"), (self.invocations, "invocation")];
        let counts = counts.into_iter().filter(|(count, _)| *count != 0);
        let mut facts = Vec::from_iter(counts.map(|(n, noun)| counted(n, noun).to_string()));
        facts.extend((self.unfinished != 0).then(|| format!("{} unfinished", self.unfinished)));
        facts.extend((self.failed != 0).then(|| format!("{} failed", self.failed)));
        let entries = self.provenance.iter().flat_map(|it| it.entries());
        facts.extend(entries.map(|(key, value)| format!("{key} {value}")));
        facts
            .extend((self.provenance.is_none() && self.is_virtual).then(|| "clock virtual".into()));
        write!(f, " ({})", facts.join(", "))
    }
}

/// Why B does not pass the gate, and what would settle it.
pub(crate) fn failure(report: &Report, language: Language) -> Option<String> {
    let limit = report.fail_above_percent?;
    let unsettled = |problem: &str, remedy: &str| format!("{problem}; to settle it, {remedy}");
    Some(match report.gate.as_ref()?.reason.as_ref()? {
        Reason::Unfinished(count) => format!("runs of B never finished: {count}"),
        Reason::Failed(count) => format!("runs of B failed: {count}"),
        Reason::Slower(figures) => {
            let why = report.why(heaviest(figures), true);
            let why = why.map_or_else(String::new, |(_, why)| format!("; {why}"));
            format!(
                "slower by more than {limit}%: {}{why}",
                list(figures.iter())?
            )
        }
        Reason::MayBeNoise(figures, remedy) => unsettled(
            &format!(
                "longer by more than {limit}%, which may be noise: {}",
                list(figures.iter())?
            ),
            &spell_remedy(*remedy, report, language),
        ),
        Reason::DifferentClocks => unsettled(
            "the runs were timed on different clocks, so their lengths cannot be compared",
            "record both sides on one clock",
        ),
        Reason::Incomplete(side) => unsettled(
            &format!("{side} has a run that failed or lost records, so its length is not known"),
            &format!("record {side} again"),
        ),
        Reason::NewCallable(hid) => unsettled(
            &format!("B also ran the callable {hid}, and A has none to compare it with"),
            "record the same calls on both sides",
        ),
        Reason::MoreCalls(percent) => unsettled(
            &format!(
                "B made more calls than A, which take {percent:.1}% longer in all and may be more \
                 rounds or more work"
            ),
            "record the same calls on both sides",
        ),
        Reason::MissingRun(name) => unsettled(
            &format!("B has no {name}, so its length there is not known"),
            "record the same runs on both sides",
        ),
        Reason::NoGraph => unsettled(
            "B ran on several chips, and only logs of both sides' graphs show chips that wait for \
             each other",
            &format!(
                "record both at level 3 or 4 with {}",
                language.spell(Setting::Profile)
            ),
        ),
        Reason::NoLength => unsettled(
            "the sides have no measure of their length in common",
            &format!("record both with {}", language.spell(Setting::Profile)),
        ),
    })
}

fn spell_remedy(remedy: Remedy, report: &Report, language: Language) -> String {
    let remedy = match remedy {
        Remedy::SameSeed => return "record both sides with the same seed".to_owned(),
        Remedy::SameParts => return "record the same steps and chips on both sides".to_owned(),
        Remedy::Rounds(count) if language == Language::CommandLine => {
            format!("record each side with --rounds {count}")
        }
        Remedy::Rounds(count) => format!("record {count} runs in each log"),
        Remedy::Recordings(count) => format!(
            "record the sides in turn, {count} times each, into a folder for each side, and compare \
             the two folders"
        ),
        Remedy::QuietMachine => "record both sides on a quieter machine".to_owned(),
    };
    let is_simulated = (report.b.provenance.as_ref()).is_none_or(|it| it.is_simulated());
    match report.b.is_virtual {
        true => {
            format!("{remedy}; or let every kernel declare its cost, so that runs repeat exactly")
        }
        false if is_simulated => format!(
            "{remedy}; or, on the simulator, record both with {}",
            language.spell(Setting::VirtualClock)
        ),
        false => remedy,
    }
}

/// Where most of a difference went, such as `lm_head (gemm) +1.20 ms on the critical path`.
pub(crate) fn reason(explanation: &Explanation) -> Option<String> {
    let largest = explanation.contributions.first()?.change_ns.abs();
    let mut main = Vec::from_iter(explanation.contributions.iter().take(SHOWN));
    main.retain(|it| it.change_ns.abs() * 10 >= largest);
    // What moved the same way as the whole comes first.
    main.cold_sort_by_key(|it| (it.change_ns > 0) != (explanation.b_ns > explanation.a_ns));
    let spell = |it: &Contribution| match &it.label {
        Some(label) => format!("{label} ({}) {}", it.name, signed(it.change_ns)),
        None => format!("{} {}", it.name, signed(it.change_ns)),
    };
    let mut text = Vec::from_iter(main.into_iter().map(spell)).join(", ");
    text += match explanation.on_path {
        true => " on the critical path",
        false => " over all executions",
    };
    let [before, after] = explanation.executions;
    if before != after {
        text += &format!(
            ", with {} in place of {before}",
            counted(after, "execution")
        );
    }
    Some(text)
}

fn signed(nanos: i128) -> String {
    let sign = if nanos < 0 { '-' } else { '+' };
    format!("{sign}{}", time(nanos.unsigned_abs() as u64))
}

/// The first few by name and change, if there are any: kernels and labels, the length that a
/// headline would name, then by the time that they moved.
fn list<'a>(figures: impl Iterator<Item = &'a Figure>) -> Option<String> {
    let mut figures = Vec::from_iter(figures);
    let first = heaviest(figures.iter().copied());
    figures.cold_sort_by_key(|it| {
        let is_compute = matches!(it.kind, Kind::Kernel | Kind::Label);
        (
            !is_compute,
            first.is_none_or(|first| !ptr::eq(first, *it)),
            it.name != MAKESPAN,
            Reverse(it.change_ns.map(i128::abs)),
        )
    });
    sentence(
        figures
            .iter()
            .map(|it| format!("{} {}", name(it), change(it)))
            .collect(),
    )
}

fn sentence(mut items: Vec<String>) -> Option<String> {
    if items.len() > SHOWN {
        let more = format!("and {} more", items.len() - SHOWN);
        items.splice(SHOWN.., [more]);
    }
    (!items.is_empty()).then(|| items.join(", "))
}

fn name(figure: &Figure) -> String {
    let within_runner = (figure.name.strip_prefix(RUNNER_RUN)).and_then(|it| it.strip_prefix('.'));
    let name = within_runner.filter(|_| figure.kind == Kind::Span);
    let name = name.unwrap_or(&figure.name);
    let summed = summed(figure);
    match (&figure.part, figure.kind) {
        (Some(part), _) => format!("{part} {name}"),
        (None, Kind::Kernel) => format!("kernel {name}{summed}"),
        (None, Kind::Label) => format!("label {name}{summed}"),
        (None, _) => name.to_owned(),
    }
}

/// What follows the name of a figure that is of whole tasks.
fn summed(figure: &Figure) -> &'static str {
    figure.executions_a_task.map_or("", |_| " (all blocks)")
}

fn change(figure: &Figure) -> String {
    match (figure.change_percent, figure.change_ns) {
        (Some(percent), _) => format!("{percent:+.1}%"),
        (None, Some(nanos)) if nanos != 0 => signed(nanos),
        _ => "-".to_owned(),
    }
}

/// The heading of a figure's table.
fn heading(figure: &Figure) -> String {
    match (figure.kind, &figure.hid) {
        _ if figure.part.is_some() => "Length".to_owned(),
        (Kind::Kernel, _) => "Kernel".to_owned(),
        (Kind::Label, _) => "Label".to_owned(),
        (_, None) => "Critical path".to_owned(),
        (_, Some(hid)) => format!("Span (hid={hid})"),
    }
}

fn table(figures: &[Figure], grounds: &Grounds) -> Table {
    let heading = heading(&figures[0]);
    let numbers = ["A (us)", "±", "B (us)", "±", "Change", "Noise"].map(|it| (it, Align::Right));
    let columns = [(heading.as_str(), Align::Left)].into_iter().chain(numbers);
    let mut table = Table::new(columns.chain([("", Align::Left)]));
    let mut ancestors = Vec::<&str>::new();
    for row in figures {
        let under = |parent: &str| row.name.strip_prefix(parent)?.strip_prefix('.');
        ancestors.retain(|parent| row.kind == Kind::Span && under(parent).is_some());
        let own = ancestors.last().and_then(|parent| under(parent));
        let label = match row.part {
            Some(_) => name(row),
            None if row.kind == Kind::Kernel => row.name.clone() + grounds.mark(&row.name),
            None => "  ".repeat(ancestors.len()) + own.unwrap_or(&row.name),
        } + summed(row);
        let [a, b] = [row.a, row.b].map(|side| {
            let spread = side.and_then(|it| it.spread).map(u64::from);
            [side.map(|it| it.median_ns), spread].map(|nanos| figure(nanos.map(micros), 2))
        });
        let noise = match row.noise_ns.and_then(|noise| row.percent(noise)) {
            Some(1e3..) => ">999%".to_owned(),
            Some(noise) => format!("{noise:.1}%"),
            None => "-".to_owned(),
        };
        let mark = match row.movement {
            Movement::Slower => "SLOWER",
            Movement::Faster => "faster",
            Movement::Same => "",
            Movement::Unknown => "?",
            Movement::OnlyA => "only in A",
            Movement::OnlyB => "only in B",
        };
        table.row(&[
            &label,
            &a[0],
            &a[1],
            &b[0],
            &b[1],
            &change(row),
            &noise,
            &mark,
        ]);
        ancestors.push(&row.name);
    }
    table
}
