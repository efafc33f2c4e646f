//! Lets an interpreter look for signals while one of its threads waits for a device.

use std::sync::OnceLock;
use std::time::Duration;

/// How often a waiting thread calls the hook.
pub(crate) const INTERVAL: Duration = Duration::from_millis(20);

static HOOK: OnceLock<fn()> = OnceLock::new();

/// From now on every waiting thread calls `hook` now and then. It may call
/// [`Worker::cancel`](crate::Worker::cancel), but must not itself wait for a device.
pub fn set_hook(hook: fn()) {
    _ = HOOK.set(hook);
}

pub(crate) fn run_hook() {
    if let Some(hook) = HOOK.get() {
        hook();
    }
}
