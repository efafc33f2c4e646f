//! A flag for each row of the table of diagnostics.

use clap::{Arg, ArgAction, ArgMatches, Command};

use crate::{Diagnostic, Diagnostics};

/// Their heading in the help.
pub(super) const DIAGNOSTICS: &str = "Diagnostics";

#[derive(Clone, Copy, Debug)]
pub(super) struct DiagnosticFlags(pub(super) Diagnostics);

fn flag(diagnostic: Diagnostic) -> Arg {
    let flag = Arg::new(diagnostic.name())
        .long(diagnostic.flag().trim_start_matches('-'))
        .help(diagnostic.help())
        .help_heading(DIAGNOSTICS)
        .action(ArgAction::Set)
        .default_missing_value(diagnostic.bare().to_string())
        .value_parser(move |text: &str| {
            let level = diagnostic.parse(text);
            level.map_err(|problem| format!("{problem}; a workload goes before this flag"))
        });
    match diagnostic.value_name() {
        Some(name) => flag.value_name(name).num_args(0..=1),
        None => flag.num_args(0),
    }
}

impl clap::Args for DiagnosticFlags {
    fn augment_args(command: Command) -> Command {
        command.args(Diagnostic::ALL.map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for DiagnosticFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self(Diagnostics::default());
        flags.update_from_arg_matches(matches).map(|()| flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for diagnostic in Diagnostic::ALL {
            if let Some(&level) = matches.get_one(&diagnostic.name()) {
                self.0 = self.0.with(diagnostic, level);
            }
        }
        Ok(())
    }
}
