//! The `simpler` command.

fn main() -> std::process::ExitCode {
    simpler::cli::main(std::env::args_os()).into()
}
