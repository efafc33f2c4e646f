//! Brings a poisoned device back.

use std::time::Duration;

use simpler_host::Result;

use crate::calls::Api;
use crate::driver::Driver;
use crate::owned::{Context, Memory, Stream, millis};

const ATTEMPTS: usize = 3;
/// How long work in flight gets to end by itself.
const DRAIN: Duration = Duration::from_millis(100);

/// Resets `device` by force, until a probe shows that it works. Each attempt has a thread of its
/// own, as the one before may be stuck in the driver.
pub(crate) fn recover(api: &Api, device: i32, patience: Duration) -> Result<()> {
    let attempt = || {
        let driver = Driver::<()>::start(api.with_fresh_health(), patience)?;
        driver.call(move |api, _| force_reset(api, device))?;
        driver.call(move |api, _| probe(api, device))
    };
    (1..ATTEMPTS).fold(attempt(), |result, _| result.or_else(|_| attempt()))
}

fn force_reset(api: &Api, device: i32) -> Result<()> {
    // The wait is likely to fail, and that says nothing about the device after its reset.
    let before = api.with_fresh_health();
    // The process has the device already, so the reset needs neither the binding nor the wait.
    if let Ok(context) = Context::bind(&before, device) {
        // The reset drops this reference with all others, and no plain reset may follow it.
        before.health.set_poison(&"it is being reset");
        // SAFETY: it takes any number.
        let _ = context.call("aclrtSynchronizeDeviceWithTimeout", |acl| unsafe {
            (acl.aclrtSynchronizeDeviceWithTimeout)(millis(DRAIN))
        });
    }
    // SAFETY: no handle of this device is used again.
    api.call("aclrtResetDeviceForce", |acl| unsafe {
        (acl.aclrtResetDeviceForce)(device)
    })
}

fn probe(api: &Api, device: i32) -> Result<()> {
    let context = Context::bind(api, device)?;
    drop((Stream::new(&context)?, Memory::new(&context, 64)?));
    drop(context);
    api.health
        .poison()
        .map_or(Ok(()), |cause| Err(simpler_host::Error::device(cause)))
}
