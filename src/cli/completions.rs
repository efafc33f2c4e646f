//! `simpler completions`: a script that completes commands, flags and their values in a shell.

use clap::CommandFactory;
use clap_complete::Shell;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example: source <(simpler completions bash)")]
pub(crate) struct Args {
    /// The shell to write it for
    shell: Shell,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    // The generator panics if a write fails, which one to memory cannot.
    let mut script = Vec::new();
    let mut command = super::Cli::command();
    clap_complete::generate(args.shell, &mut command, "simpler", &mut script);
    super::print(String::from_utf8(script)?)
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::super::Cli;
    use super::*;

    #[test]
    fn every_command_has_an_example_that_parses() {
        let cli = Cli::command();
        for command in cli.get_subcommands().filter(|c| !c.is_hide_set()) {
            let (name, help) = (command.get_name(), command.get_after_help());
            let help = help.map(ToString::to_string).unwrap_or_default();
            let examples: Vec<_> = help.split("simpler ").skip(1).collect();
            assert!(examples.iter().any(|e| e.starts_with(name)), "{name}");
            for example in examples {
                let example = example.split(['&', '|', ')', '\n']).next().unwrap();
                let words = example.split_whitespace().take_while(|w| !w.contains('>'));
                let parsed = Cli::try_parse_from(["simpler"].into_iter().chain(words));
                assert!(parsed.is_ok(), "{example}: {parsed:?}");
            }
        }
    }
}
