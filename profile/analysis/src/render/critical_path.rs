//! The critical paths as a line for the terminal, and as a Markdown report.

use std::fmt::{self, Display, Formatter};

use crate::model::share::Share;
use crate::passes::critical_path::{Family, Launch, PathTask, Report, Stall};
use crate::render::text::{Printable, counted, micros};

impl Display for Stall {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::FrontGap => "front-gap",
            Self::CoreWait => "core-wait",
            Self::DataWait => "data-wait",
            Self::BlockWait => "block-wait",
        })
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let longest = self.static_path.length;
        let observed = &self.observed_path;
        write!(
            f,
            "[{}] makespan={:.3}ms  CPM={:.2}ms({longest:.0})  compute={}  stall={}",
            Printable(&self.name),
            millis(self.makespan_ns),
            millis(longest.ns),
            observed.compute,
            observed.stall
        )?;
        let stalls = self
            .stalls()
            .map(|(class, stall)| format!("{class} {stall}"));
        if observed.stall.ns != 0 {
            write!(f, " ({})", Vec::from_iter(stalls).join(", "))?;
        }
        writeln!(f, "  launch={:.3}ms", millis(self.launch.ns))?;
        self.basis
            .caveats()
            .try_for_each(|it| writeln!(f, "{}", Printable(it)))?;
        for (index, path) in self.outputs.iter().enumerate() {
            let what = if index == 0 { "Report" } else { "Trace" };
            writeln!(f, "{what} written to: {}", Printable(path.display()))?;
        }
        Ok(())
    }
}

impl Report {
    /// The whole report, with at most `top` kernel families.
    pub fn markdown(&self, top: usize) -> impl Display {
        fmt::from_fn(move |f| {
            self.write_heading(f)?;
            self.write_totals(f)?;
            self.write_families(f, top)?;
            self.write_observed_steps(f)?;
            self.write_static_steps(f)
        })
    }

    fn stalls(&self) -> impl Iterator<Item = &(Stall, Share)> {
        let classes = self.observed_path.stall_by_class.iter();
        classes.filter(|(_, stall)| stall.ns != 0)
    }

    fn write_heading(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Critical path of {}\n", code(&self.name))?;
        write!(f, "Swimlane level {}", self.basis.level)?;
        for (key, value) in self.basis.provenance.entries() {
            write!(f, ", {key} {}", code(value))?;
        }
        writeln!(f, ". Percentages are of the makespan.\n")?;
        let quoting = self.basis.grounds.caveats();
        for caveat in self.basis.caveats() {
            match quoting.contains(&caveat) {
                true => writeln!(f, "> {}\n", code(&caveat))?,
                false => writeln!(f, "> {caveat}\n")?,
            }
        }
        (self.warnings.iter()).try_for_each(|it| writeln!(f, "> Warning: {}\n", code(it)))
    }

    fn write_totals(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let part = |it: Share| format!("{:.3} ms ({it})", millis(it.ns));
        let longest = &self.static_path;
        let observed = &self.observed_path;
        write!(f, "- tasks: {} | edges: {}", self.tasks, self.edges.direct)?;
        if self.edges.bridged != 0 {
            write!(
                f,
                ", and {} through tasks with no kernel",
                self.edges.bridged
            )?;
        }
        writeln!(f, "\n- **makespan**: {:.3} ms", millis(self.makespan_ns))?;
        let Launch { since, ns } = self.launch;
        let launch = millis(ns);
        writeln!(
            f,
            "- **launch delay**: {launch:.3} ms before that, from the first {since}"
        )?;
        let length = part(longest.length);
        let tasks = counted(longest.steps.len(), "task");
        writeln!(f, "- **static CPM path**: {length} over {tasks}")?;
        let tasks = counted(observed.steps.len(), "task");
        writeln!(f, "- **observed critical path**: {tasks}")?;
        writeln!(f, "  - compute: {}", part(observed.compute))?;
        writeln!(f, "  - stall: {}", part(observed.stall))?;
        for (class, stall) in self.stalls() {
            writeln!(f, "    - {class}: {}", part(*stall))?;
        }
        Ok(())
    }

    fn write_families(&self, f: &mut Formatter<'_>, top: usize) -> fmt::Result {
        writeln!(f, "\n## Kernel families on the observed path\n")?;
        writeln!(f, "| Family | Compute (ms) | Share | Stall (ms) | Tasks |")?;
        writeln!(f, "| --- | ---: | ---: | ---: | ---: |")?;
        let families = &self.observed_path.families;
        for family in families.iter().take(top) {
            let name = code(&family.name);
            let Family {
                compute: share,
                count,
                ..
            } = family;
            let [compute, stall] = [share.ns, family.stall_ns].map(millis);
            writeln!(
                f,
                "| {name} | {compute:.3} | {share} | {stall:.3} | {count} |"
            )?;
        }
        if families.len() > top {
            writeln!(f, "\n`--top` left out {} more.", families.len() - top)?;
        }
        Ok(())
    }

    fn write_observed_steps(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(
            "\n## Observed path\n\n\
             Each task stalled after the one above it ended. That one was its producer \
             (`data-wait`) or held its core\n(`core-wait`). The first stalled from the run's \
             first kernel start (`front-gap`).\n\
             A stall includes the time in which a wide task waited for its own blocks (`block-wait`).\n\n\
             | # | Task | Kernel | Duration (us) | Compute (us) | Stall (us) | Class |\n\
             | ---: | --- | --- | ---: | ---: | ---: | --- |\n",
        )?;
        let part = |ns| {
            let share = Share::new(ns, self.makespan_ns);
            fmt::from_fn(move |f| write!(f, "{:.1} ({share:.2})", micros(ns)))
        };
        for (index, step) in self.observed_path.steps.iter().enumerate() {
            writeln!(
                f,
                "| {index} | {} | {} | {:.1} | {} | {} | {} |",
                step.task.task,
                self.kernel(&step.task),
                micros(step.task.duration_ns),
                part(step.compute_ns),
                part(step.stall_ns),
                step.class
            )?;
        }
        Ok(())
    }

    fn write_static_steps(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(
            "\n## Static path\n\n\
             The run cannot be shorter than this chain. More cores shorten it only where a task's \
             blocks ran in turns.\n\n\
             | # | Task | Kernel | Compute (us) |\n\
             | ---: | --- | --- | ---: |\n",
        )?;
        for (index, step) in self.static_path.steps.iter().enumerate() {
            let name = self.kernel(&step.task);
            let compute = micros(step.compute_ns);
            writeln!(
                f,
                "| {index} | {} | {name} | {compute:.1} |",
                step.task.task
            )?;
        }
        Ok(())
    }

    /// The task's kernel, after its label if it has one.
    fn kernel(&self, task: &PathTask) -> String {
        let name = code(&task.name);
        let mark = self.basis.grounds.mark(&task.name);
        match &task.label {
            Some(label) => format!("{} ({name}){mark}", code(label)),
            None => name + mark,
        }
    }
}

fn millis(nanos: u64) -> f64 {
    nanos as f64 / 1e6
}

/// Text from a capture as a code span, in which only a backtick or a table's bar could act.
fn code(text: &str) -> String {
    let text = Printable(text).to_string();
    let text = text.replace('`', r"\u{60}").replace('|', r"\u{7c}");
    format!("`{}`", if text.is_empty() { " " } else { &text })
}
