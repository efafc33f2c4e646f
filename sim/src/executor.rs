//! Gives each thread a tile executor, and logs what that leaves to the PTO library.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::{LazyLock, Mutex};

use simpler_host::{environment, lock};
use simpler_tile::{Executor, Instruction, Outcome};

static IS_ENABLED: LazyLock<bool> = LazyLock::new(|| environment::TILE_EXECUTOR.read());

thread_local! {
    static EXECUTOR: RefCell<Executor> = RefCell::default();
}

/// # Safety
/// As for [`Executor::execute`].
pub(crate) unsafe fn execute(instruction: &Instruction<'_>) -> Outcome {
    if !*IS_ENABLED {
        return Outcome::Declined;
    }
    // It is still borrowed if a kernel's bad pointer has ended an earlier instruction by a jump.
    let outcome = EXECUTOR.with(|executor| match executor.try_borrow_mut() {
        // SAFETY: the caller's promise.
        Ok(mut executor) => unsafe { executor.execute(instruction) },
        Err(_) => Outcome::Declined,
    });
    if outcome == Outcome::Declined && log::log_enabled!(log::Level::Debug) {
        log_once(instruction.name);
    }
    outcome
}

#[cold]
fn log_once(name: &str) {
    static LOGGED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let is_new = lock(&LOGGED).insert(name.to_owned());
    if is_new {
        log::debug!("a {name} runs in the PTO library's own code");
    }
}
