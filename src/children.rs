//! How a process that this program has started comes to serve it.

use std::arch::asm;

use simpler_host::process::{self, Role};

use crate::{Platform, Result, Worker, WorkerConfig};

/// Returns at once, unless this process is a child. Then it serves its parent, and exits.
pub(crate) fn serve(is_before_main: bool) {
    let Some(role) = process::accept(is_before_main) else {
        return;
    };
    // A chip of level 3 has children of its own.
    link_entry();
    let result = match role {
        Role::Chip(mailbox) => simpler_node::serve(&mailbox, open),
        Role::Orchestration(ends) => process::serve_orchestration(ends),
        #[cfg(feature = "sim")]
        Role::Simulator(ends) => simpler_sim::serve(ends),
        #[cfg(not(feature = "sim"))]
        Role::Simulator(_) => Err(crate::Error::invalid("this build has no simulator")),
    };
    if let Err(error) = &result {
        eprintln!("error: a chip's process cannot serve its parent: {error}");
    }
    std::process::exit(result.is_err().into());
}

fn open(name: &str, config: WorkerConfig) -> Result<Worker> {
    // The sink has the parent's level, and this process has no `main` to set up a logger.
    crate::start_log(simpler_host::sink::log_level());
    Worker::with_config(name.parse::<Platform>()?, config)
}

extern "C" fn enter() {
    serve(true);
}

/// Lets this program be its own child, as even a test harness must: it gets a constructor that
/// serves before `main`. Only what leads to a child calls this.
///
/// The constructor's section is tied to this function's, so lld, Rust's linker for x86-64, drops
/// both from a program that cannot reach the call. GNU ld keeps it, and it then does nothing.
#[inline(never)]
pub(crate) fn link_entry() {
    // SAFETY: it emits no instruction, and only adds a function that takes nothing to the constructors.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            ".pushsection .init_array,\"awo\",@init_array,{this}",
            ".balign 8",
            ".quad {enter}",
            ".popsection",
            this = sym link_entry,
            enter = sym enter,
        );
        // Before 2.36, GNU ld refuses such a tie.
        #[cfg(not(target_arch = "x86_64"))]
        asm!(
            ".pushsection .init_array,\"aw\",%init_array",
            ".balign 8",
            ".quad {enter}",
            ".popsection",
            enter = sym enter,
        );
    }
    process::set_entry(enter);
}
