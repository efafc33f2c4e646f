//! The report on a terminal. One mistake in a loop makes many hazards, so it tallies them first.

use std::cmp::Reverse;
use std::fmt::{self, Display, Formatter};
use std::hash::Hash;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::Report;
use super::report::{Argument, Doubt, Kind};
use crate::render::text::Align::{Left, Right};
use crate::render::text::{Printable, Table, counted};

impl Report {
    /// How many rows each table has in `Display`.
    pub const TOP: usize = 20;

    /// The text, with at most `top` rows in each table.
    pub fn text(&self, top: usize) -> impl Display {
        fmt::from_fn(move |f| {
            write!(
                f,
                "{}: {}",
                Printable(&self.input),
                counted(self.tasks, "task")
            )?;
            for (key, value) in self.provenance.entries() {
                write!(f, ", {key} {}", Printable(value))?;
            }
            match (self.count(), self.complete) {
                (0, _) if self.unjudged.is_empty() && self.unlisted_tasks == 0 => {
                    writeln!(f, "\nNo hazards.")?
                }
                (0, _) => writeln!(f, "\nNo hazards among the arguments that could be judged.")?,
                (count, true) => writeln!(f, "\n{}.", counted(count, "hazard"))?,
                (count, false) => writeln!(
                    f,
                    "\nAt least {}. Some bytes have so many users that only neighbours are paired.",
                    counted(count, "hazard")
                )?,
            }
            if !self.hazards.is_empty() {
                self.causes(f, top)?;
                self.pairs(f, top)?;
            }
            self.doubts(f, top)
        })
    }

    fn causes(&self, f: &mut Formatter<'_>, top: usize) -> fmt::Result {
        let causes = tally(&self.hazards, |it| {
            (it.kind, it.earlier.site(), it.later.site())
        });
        let mut table = Table::new([
            ("Pairs", Right),
            ("Kind", Left),
            ("Earlier", Left),
            ("Later", Left),
        ]);
        for (hazard, count) in causes.iter().take(top) {
            table.row(&[count, &hazard.kind, &hazard.earlier, &hazard.later]);
        }
        write!(f, "\n{table}{}", rest(causes.len(), top))
    }

    fn pairs(&self, f: &mut Formatter<'_>, top: usize) -> fmt::Result {
        let mut table = Table::new(
            ["Edge to add", "Kind", "Earlier", "Later", "Both touch"].map(|it| (it, Left)),
        );
        for hazard in self.hazards.iter().take(top) {
            let (earlier, later) = (&hazard.earlier, &hazard.later);
            let edge = format_args!("{} -> {}", earlier.label, later.label);
            let place = format_args!("byte {} of T{}", hazard.byte, hazard.tensor);
            table.row(&[&edge, &hazard.kind, earlier, later, &place]);
        }
        write!(f, "\n{table}{}", rest(self.count(), top))
    }

    fn doubts(&self, f: &mut Formatter<'_>, top: usize) -> fmt::Result {
        if self.unlisted_tasks != 0 {
            let tasks = counted(self.unlisted_tasks, "task");
            writeln!(f, "\nCould not judge {tasks} that only the swimlane has.")?;
        }
        if self.unjudged.is_empty() {
            return Ok(());
        }
        let causes = tally(&self.unjudged, |it| (it.reason, it.argument.site()));
        let mut table = Table::new([
            ("Tasks", Right),
            ("First", Left),
            ("Argument", Left),
            ("Why", Left),
        ]);
        for (first, count) in causes.iter().take(top) {
            table.row(&[count, &first.argument.label, &first.argument, &first.reason]);
        }
        writeln!(
            f,
            "\nCould not judge {}:",
            counted(self.unjudged.len(), "argument")
        )?;
        write!(f, "{table}{}", rest(causes.len(), top))
    }
}

/// The first item with each key and how many have it, the commonest first.
fn tally<'a, T, K: Eq + Hash>(items: &'a [T], key: impl Fn(&'a T) -> K) -> Vec<(&'a T, usize)> {
    let mut groups = IndexMap::<_, _, FxBuildHasher>::default();
    for item in items {
        groups.entry(key(item)).or_insert((item, 0)).1 += 1;
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(|group| Reverse(group.1));
    groups
}

fn rest(count: usize, top: usize) -> impl Display {
    fmt::from_fn(move |f| match count.saturating_sub(top) {
        0 => Ok(()),
        more => writeln!(f, "and {more} more, which --top or --json lists"),
    })
}

impl Argument {
    /// What the tasks that one line of an orchestration submits have in common.
    fn site(&self) -> (&str, Option<u32>, &str) {
        (&self.name, self.arg, self.kind)
    }
}

impl Display for Argument {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.arg {
            Some(arg) => write!(f, "{} arg {arg} {}", self.name, self.kind),
            None => write!(f, "{} {}", self.name, self.kind),
        }
    }
}

impl Display for Kind {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ReadAfterWrite => "read after write",
            Self::WriteAfterRead => "write after read",
            Self::WriteAfterWrite => "write after write",
        })
    }
}

impl Display for Doubt {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoDep => "a hazard if either task writes, which NO_DEP does not say",
            Self::NoKernel => "a hazard if the task replays a graph, and none if it is a dummy",
            Self::UnknownBytes => {
                "its type or address is unknown, or it has too many gaps to compare"
            }
            Self::UnknownCreator => "the file does not say which task allocated it, if any",
        })
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.text(Self::TOP).fmt(f)
    }
}
