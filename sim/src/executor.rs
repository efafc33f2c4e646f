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
    // SAFETY: the caller's promise.
    let outcome = EXECUTOR.with_borrow_mut(|executor| unsafe { executor.execute(instruction) });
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
