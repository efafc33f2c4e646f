//! Shares a run's length out among its causes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::findings::Findings;
use crate::model::share::Share;
use crate::model::sort::ColdSort;
use crate::passes::blame::Cause;

/// Every cause that took any time, the largest first. A run that failed has none.
///
/// On the virtual clock only the device's causes count: its times are modelled, and the host's are
/// this machine's.
pub(crate) fn ranked(findings: &Findings<'_>) -> Vec<(Cause, Share)> {
    if findings.inputs.failure.is_some() {
        return Vec::new();
    }
    let makespan = findings.device.as_ref().map(|it| it.schedule.makespan_ns());
    let mut sizes = match findings.device.as_ref().and_then(|it| it.path.as_ref()) {
        Some((_, blame)) => blame.totals(),
        None => BTreeMap::from_iter(makespan.map(|ns| (Cause::Device, ns))),
    };
    if let Some(host) = findings.host {
        let on_device = match findings.is_virtual() {
            true => host.device.unwrap_or(0),
            false => host.on_device(),
        };
        match makespan {
            Some(makespan) => sizes.insert(Cause::DeviceStart, on_device.saturating_sub(makespan)),
            None => sizes.insert(Cause::Device, on_device),
        };
        if !findings.is_virtual() {
            sizes.insert(Cause::Staging, host.staging());
            sizes.insert(Cause::HostSetup, host.setup);
            sizes.insert(Cause::Launch, host.launch());
        }
    }
    let whole = sizes.values().copied().fold(0, u64::saturating_add);
    let sizes = sizes.into_iter().filter(|&(_, ns)| ns != 0);
    let mut losses = Vec::from_iter(sizes.map(|(cause, ns)| (cause, Share::new(ns, whole))));
    losses.cold_sort_by_key(|(_, size)| Reverse(size.ns));
    losses
}
