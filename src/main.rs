//! The `simpler` command.

mod cli;

fn main() -> std::process::ExitCode {
    cli::main()
}
