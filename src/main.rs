//! The `simpler` command.

mod builtin;
mod cli;

fn main() -> std::process::ExitCode {
    cli::main()
}
