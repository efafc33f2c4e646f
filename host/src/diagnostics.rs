//! The table of diagnostics. The command line, pytest and `CallConfig` all read it.

use serde::{Deserialize, Serialize};
use simpler_abi::features::DFX;
use simpler_abi::pmu::{GROUPS, Group};

use crate::{Error, Result};

/// Something that a run can record, or that can be drawn from its records. Its level is 0 when it
/// is off, and 1 when a plain switch is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Diagnostic {
    /// The report, and all the records that it uses.
    Profile,
    /// The timeline, at a level from 1 to 4.
    ChipSwimlane,
    /// The task graph.
    DepGen,
    /// Counters of idle cores and ready tasks, in the trace.
    SwimlaneOverhead,
    /// The cores' performance counters. The level is the event type.
    Pmu,
    /// Tasks' arguments, at a level from 1 to 3.
    DumpArgs,
    /// How full the rings are at each scope.
    ScopeStats,
}

#[derive(Clone, Copy)]
enum Levels {
    Switch,
    UpTo { most: u8, name: &'static str },
    EventTypes,
}

struct Row {
    flag: &'static str,
    /// The flag with its field of `CallConfig`, as errors name them. `None` if no run records it.
    setting: Option<&'static str>,
    help: &'static str,
    levels: Levels,
    /// The level of the flag without a value.
    bare: u8,
    dfx_flag: u32,
    /// The levels that it gives to diagnostics that have been given none.
    implies: &'static [(Diagnostic, u8)],
    /// The least levels that other diagnostics must have.
    needs: &'static [(Diagnostic, u8)],
}

impl Diagnostic {
    /// Every diagnostic, in the order of `simpler run --help`.
    pub const ALL: [Self; 7] = [
        Self::Profile,
        Self::ChipSwimlane,
        Self::DepGen,
        Self::SwimlaneOverhead,
        Self::Pmu,
        Self::DumpArgs,
        Self::ScopeStats,
    ];

    const fn row(self) -> Row {
        const SWITCH: Row = Row {
            flag: "",
            setting: None,
            help: "",
            levels: Levels::Switch,
            bare: 1,
            dfx_flag: 0,
            implies: &[],
            needs: &[],
        };
        match self {
            Self::Profile => Row {
                flag: "--profile",
                help: "Record the timeline, graph, counters and scopes, and report what held the run back",
                implies: &[
                    (Self::ChipSwimlane, 4),
                    (Self::DepGen, 1),
                    (Self::Pmu, Group::DEFAULT),
                    (Self::ScopeStats, 1),
                ],
                ..SWITCH
            },
            Self::ChipSwimlane => Row {
                flag: "--enable-chip-swimlane",
                setting: Some("--enable-chip-swimlane (enable_chip_swimlane)"),
                help: "Record a timeline: 1 kernels, 2 also dispatches, 3 also schedulers, 4 also submits",
                levels: Levels::UpTo {
                    most: 4,
                    name: "1-4",
                },
                bare: 4,
                dfx_flag: 2,
                ..SWITCH
            },
            Self::DepGen => Row {
                flag: "--enable-dep-gen",
                setting: Some("--enable-dep-gen (enable_dep_gen)"),
                help: "Record the task graph, which gives the timeline its arrows",
                dfx_flag: 8,
                ..SWITCH
            },
            Self::SwimlaneOverhead => Row {
                flag: "--enable-swimlane-overhead",
                help: "Show on the timeline where cores were idle while tasks were ready",
                implies: &[(Self::DepGen, 1)],
                needs: &[(Self::ChipSwimlane, 2), (Self::DepGen, 1)],
                ..SWITCH
            },
            Self::Pmu => Row {
                flag: "--enable-pmu",
                setting: Some("--enable-pmu (enable_pmu)"),
                help: "Record the cores' counters, of an event type given by number or name [default: 2, PIPE_UTILIZATION]",
                levels: Levels::EventTypes,
                bare: Group::DEFAULT,
                dfx_flag: simpler_capture::manifest::DFX_FLAG_PMU,
                ..SWITCH
            },
            Self::DumpArgs => Row {
                flag: "--dump-args",
                setting: Some("--dump-args (enable_dump_args)"),
                help: "Record tasks' arguments: 1 those that are marked, 2 all, 3 all but only the marked ones' bytes",
                levels: Levels::UpTo {
                    most: 3,
                    name: "1-3",
                },
                dfx_flag: 1,
                ..SWITCH
            },
            Self::ScopeStats => Row {
                flag: "--enable-scope-stats",
                setting: Some("--enable-scope-stats (enable_scope_stats)"),
                help: "Record how full the rings are at each scope",
                dfx_flag: 16,
                ..SWITCH
            },
        }
    }

    /// Its flag in `simpler run` and pytest, such as `--dump-args`.
    pub const fn flag(self) -> &'static str {
        self.row().flag
    }

    /// The flag as an identifier, such as `dump_args`.
    pub fn name(self) -> String {
        self.flag().trim_start_matches('-').replace('-', "_")
    }

    /// Its field of `CallConfig`, such as `enable_dump_args`. What is only drawn has none.
    pub fn field(self) -> Option<&'static str> {
        self.row().setting?.split(['(', ')']).nth(1)
    }

    /// One line on what it records.
    pub const fn help(self) -> &'static str {
        self.row().help
    }

    /// What help calls the flag's value, such as `1-3`. A plain switch has none.
    pub const fn value_name(self) -> Option<&'static str> {
        match self.row().levels {
            Levels::Switch => None,
            Levels::UpTo { name, .. } => Some(name),
            Levels::EventTypes => Some("TYPE"),
        }
    }

    /// The level that the flag gives without a value.
    pub const fn bare(self) -> u8 {
        self.row().bare
    }

    pub(crate) const fn dfx_flag(self) -> u32 {
        self.row().dfx_flag
    }

    pub(crate) fn setting(self) -> &'static str {
        self.row().setting.unwrap_or(self.flag())
    }

    /// Reads the flag's value: a level, 0 for off, or the name of an event type.
    pub fn parse(self, text: &str) -> Result<u8> {
        let named = match self.row().levels {
            Levels::EventTypes => Group::parse(text).map(|group| group.number),
            _ => None,
        };
        let level = named.or(text.parse().ok()).filter(|&it| self.has_level(it));
        level.ok_or_else(|| Error::invalid(format_args!("{}, or 0 for off", self.levels())))
    }

    fn has_level(self, level: u8) -> bool {
        match self.row().levels {
            Levels::Switch => level <= 1,
            Levels::UpTo { most, .. } => level <= most,
            Levels::EventTypes => level == 0 || Group::of(level).is_some(),
        }
    }

    fn levels(self) -> String {
        match self.row().levels {
            Levels::Switch => "the only level is 1".to_owned(),
            Levels::UpTo { most, .. } => format!("the level is from 1 to {most}"),
            Levels::EventTypes => {
                let types = GROUPS.map(|group| format!("{} {}", group.number, group.name));
                format!("the types are {}", types.join(", "))
            }
        }
    }
}

/// A level for each [`Diagnostic`]. The default is all off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct Diagnostics([Option<u8>; Diagnostic::ALL.len()]);

impl Diagnostics {
    /// What `--profile` records.
    pub fn profile() -> Self {
        Self::default().with(Diagnostic::Profile, 1)
    }

    /// Sets a level. It holds, even if it is 0, against what other diagnostics imply.
    pub fn with(mut self, diagnostic: Diagnostic, level: u8) -> Self {
        self.0[diagnostic as usize] = Some(level);
        self
    }

    /// The level that was set, if one was.
    pub fn given(&self, diagnostic: Diagnostic) -> Option<u8> {
        self.0[diagnostic as usize]
    }

    /// The level that was set, or else the one that another diagnostic implies, or else 0.
    pub fn level(&self, diagnostic: Diagnostic) -> u8 {
        let on = (Diagnostic::ALL.into_iter()).filter(|&it| self.given(it).unwrap_or(0) != 0);
        let mut implied = on.flat_map(|it| it.row().implies);
        let implied = implied.find(|it| it.0 == diagnostic).map(|it| it.1);
        self.given(diagnostic).or(implied).unwrap_or(0)
    }

    /// Whether its level is above 0.
    pub fn is_on(&self, diagnostic: Diagnostic) -> bool {
        self.level(diagnostic) != 0
    }

    /// Whether a run records anything.
    pub fn any(&self) -> bool {
        self.recorded().next().is_some()
    }

    /// Those that are on, and have a field of `CallConfig`.
    pub(crate) fn recorded(&self) -> impl Iterator<Item = Diagnostic> {
        (Diagnostic::ALL.into_iter()).filter(|&it| it.row().setting.is_some() && self.is_on(it))
    }

    /// Refuses a level that does not exist, and a diagnostic that lacks another that it needs.
    pub fn validate(&self) -> Result<()> {
        for diagnostic in Diagnostic::ALL.into_iter().filter(|&it| self.is_on(it)) {
            let level = self.level(diagnostic);
            let mut needs = diagnostic.row().needs.iter();
            let problem = match needs.find(|&&(other, least)| self.level(other) < least) {
                _ if !diagnostic.has_level(level) => {
                    format!("is {level}, but {}", diagnostic.levels())
                }
                Some((other, 1)) => format!("requires {}", other.flag()),
                Some((other, least)) => {
                    format!("requires {} at level {least} or above", other.flag())
                }
                None if !DFX => "needs a build with the `dfx` feature".to_owned(),
                None => continue,
            };
            return Err(Error::config(diagnostic.setting(), problem));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Diagnostic::{ChipSwimlane, DepGen, DumpArgs, Pmu, SwimlaneOverhead};
    use super::*;

    #[test]
    fn a_level_that_is_given_holds_against_one_that_is_implied() {
        let levels = |all: Diagnostics| Diagnostic::ALL.map(|it| all.level(it));
        assert_eq!(levels(Diagnostics::profile()), [1, 4, 1, 0, 2, 0, 1]);
        let changed = Diagnostics::profile().with(ChipSwimlane, 2).with(Pmu, 0);
        assert_eq!(levels(changed), [1, 2, 1, 0, 0, 0, 1]);
    }

    #[test]
    fn the_overhead_counters_bring_the_graph_and_need_dispatch_times() {
        let overhead = Diagnostics::default().with(SwimlaneOverhead, 1);
        assert!(overhead.is_on(DepGen));
        assert_eq!(
            (overhead.with(ChipSwimlane, 1).validate().unwrap_err()).to_string(),
            "--enable-swimlane-overhead requires --enable-chip-swimlane at level 2 or above"
        );
    }

    #[test]
    fn a_value_is_a_level_or_the_name_of_an_event_type() {
        let read =
            |diagnostic: Diagnostic| ["0", "3", "4", "memory"].map(|it| diagnostic.parse(it).ok());
        assert_eq!(read(Pmu), [Some(0), None, Some(4), Some(4)]);
        assert_eq!(read(DumpArgs), [Some(0), Some(3), None, None]);
        assert_eq!(DumpArgs.field(), Some("enable_dump_args"));
    }
}
