//! Fails each call of a worker's life in turn.

use std::collections::HashMap;

use simpler::{CallConfig, Error, Result, Worker};

use crate::{Machine, is_child, platform, run_vector, vector};

/// Calls whose failure cannot reach the caller, since only `Drop` makes them. It is logged.
const RELEASES: [&str; 9] = [
    "aclFinalizeReference",
    "aclrtBinaryUnLoad",
    "aclrtDestroyEvent",
    "aclrtDestroyStream",
    "aclrtFree",
    "aclrtResetDevice",
    "halResUnmap",
    "rtDevBinaryUnRegister",
    "rtsBinaryUnload",
];

/// Queries that not every driver answers.
const OPTIONAL: [&str; 2] = ["aclrtGetDeviceInfo", "halGetDeviceInfoByBuff"];

/// Opens a worker if need be, and has it do one profiled run.
fn attempt(slot: &mut Option<Worker>) -> Result<()> {
    let mut config = CallConfig::default();
    config.enable_chip_swimlane = 4;
    config.output_prefix = "capture".into();
    let worker = match slot {
        Some(worker) => worker,
        None => slot.insert(Worker::new(platform())?),
    };
    run_vector(worker, &worker.register(vector())?, &config)
}

/// One life of a worker. After an error it must run again, and after any failure another must.
fn live() {
    let mut worker = None;
    if let Err(error) = attempt(&mut worker) {
        assert!(
            matches!(
                error,
                Error::Driver { .. }
                    | Error::OutOfMemory { .. }
                    | Error::Unavailable { .. }
                    | Error::Device { .. }
            ),
            "{error:?}"
        );
        println!("error: {error}");
        return attempt(&mut worker).unwrap();
    }
    drop(worker);
    if std::fs::read_to_string("calls.log")
        .unwrap()
        .contains("injected")
    {
        attempt(&mut None).unwrap();
    }
}

/// Whether failing this call need not cost the device a reset.
fn is_harmless(line: &str) -> bool {
    let code: u32 = line.rsplit(' ').next().unwrap().parse().unwrap_or(0);
    let vital = [
        "Launch",
        "Synchronize",
        "Query",
        "RecordEvent",
        "ResetDevice",
        "Memcpy",
    ];
    code < 507_000 && !vital.iter().any(|word| line.contains(word))
}

fn sweep(soc: &str, has_rts: bool) {
    if is_child() {
        return live();
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let baseline = Machine::by_route(soc, has_rts).child(&test).calls;
    let mut seen = HashMap::new();
    let mut failed = 0;
    for name in baseline.lines().map(|line| line.split(' ').next().unwrap()) {
        let nth = *seen
            .entry(name)
            .and_modify(|count| *count += 1)
            .or_insert(1);
        let machine =
            Machine::by_route(soc, has_rts).with("FAKE_CANN_FAIL", format!("{name}:{nth}"));
        let ran = machine.child(&test);
        let Some(line) = ran.calls.lines().find(|line| line.contains("injected")) else {
            // How often a run is looked at depends on how long it takes.
            assert!(
                ["aclrtStreamQuery", "aclrtMemcpy"].contains(&name),
                "{name}:{nth} was not reached"
            );
            continue;
        };
        failed += 1;
        let lead = if RELEASES.contains(&name) {
            "cannot release a resource: "
        } else if OPTIONAL.contains(&name) {
            "going on as if "
        } else {
            "error: "
        };
        let is_told = ran
            .text
            .lines()
            .any(|line| line.contains(lead) && line.contains(name));
        let is_retried = line.starts_with("halMemCtl") && line.ends_with("-> 13");
        assert!(is_told || is_retried, "{line}\n{}", ran.text);
        assert!(
            !is_harmless(line) || ran.count("aclrtResetDeviceForce") == 0,
            "{line} cost a reset"
        );
    }
    println!("{failed} calls to {} functions were failed", seen.len());
    assert!(failed > 120, "{failed}");
}

#[test]
fn any_call_may_fail_on_a2a3_by_rts() {
    sweep("a2a3", true);
}

#[test]
#[ignore = "the same calls in other pairs, which CI runs"]
fn any_call_may_fail_on_a5_by_acl() {
    sweep("a5", false);
}

#[test]
#[ignore = "the same calls in other pairs, which CI runs"]
fn any_call_may_fail_on_a2a3_by_acl() {
    sweep("a2a3", false);
}

#[test]
#[ignore = "the same calls in other pairs, which CI runs"]
fn any_call_may_fail_on_a5_by_rts() {
    sweep("a5", true);
}
