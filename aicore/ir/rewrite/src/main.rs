//! `simpler-ir-rewrite aic|aiv`: reads rustc's LLVM IR, and writes it for CANN's compiler.

mod refusal;
mod rewrite;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

fn run() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let kind = ["aic", "aiv"].into_iter().find(|it| arguments == [*it]);
    let kind = kind.ok_or("usage: simpler-ir-rewrite aic|aiv <RUSTC_IR >AICORE_IR")?;
    let module = rewrite::rewrite(&io::read_to_string(io::stdin())?, kind)?;
    Ok(io::stdout().write_all(module.as_bytes())?)
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
