//! What orders the accesses of kernels that run at once.

use simpler::findings::Kind;

use super::script::Action::{self, Submit};
use super::script::As::{Existing, InOut};
use super::script::Do::{self, *};
use super::script::{INOUT, OUTPUT, Rig, Step, Task, WITH_MATRIX_CORE, task};

/// Makes one task of some lists of steps.
type Gang = fn(&[&[Step]]) -> [Action; 1];

fn lanes(lanes: u32, parts: &[&[Step]]) -> [Action; 1] {
    let task = task(&[InOut.whole(INOUT)], &parts.concat());
    [Submit(Task { lanes, ..task })]
}

fn together(task: Task) -> [Action; 1] {
    [Submit(Task {
        blocks: 2,
        starts_together: true,
        ..task
    })]
}

/// Holds the other member back until `first` has come this far, and orders nothing.
fn relay(first: u8, flag: i32) -> [Step; 2] {
    [
        Add.at(0, flag, 1).by(first),
        AwaitAdd.at(0, flag, 1).by(1 - first),
    ]
}

#[test]
fn a_signal_orders_what_comes_before_it_and_nothing_else() {
    let gangs: [Gang; 2] = [
        |parts| lanes(2, parts),
        |parts| together(task(&[InOut.whole(INOUT)], &parts.concat())),
    ];
    let store = [Store.at(0, 0, 16).by(0), WriteBack.at(0, 0, 0)];
    let load = [Load.at(0, 8, 1).by(1)];
    let [add, await_add] = relay(0, 128);
    let give = |what: Do| what.at(0, 64, 1).by(0);
    let take = |what: Do| what.at(0, 64, 1).by(1);
    let signals: [&[Step]; 6] = [
        &[Barrier.at(0, 0, 0)],
        &[SyncAll.at(0, 0, 0)],
        &[give(Release), take(Acquire)],
        &[give(Exchange), take(Acquire)],
        &[give(SetVolatile), take(AwaitVolatile)],
        &[give(Notify), add, await_add, take(Wait)],
    ];
    for rig in Rig::all(true) {
        for gang in gangs {
            let races =
                |parts: &[&[Step]]| rig.finds(&gang(parts), Kind::BlockRace, &[Load, Store]);
            races(&[&store, &relay(0, 128), &load]);
            for signal in signals {
                rig.passes(&gang(&[&store, signal, &load]));
                races(&[signal, &store, &load]);
                races(&[&store, &load, signal]);
            }
        }
    }
}

#[test]
fn an_atomic_after_a_signal_races_with_a_load_whichever_runs_first() {
    let barrier: &[Step] = &[Barrier.at(0, 0, 0)];
    let flag: &[Step] = &[Release.at(0, 64, 1).by(0), Acquire.at(0, 64, 1).by(1)];
    for rig in Rig::all(true) {
        for (signal, what) in [
            (barrier, Add),
            (barrier, Exchange),
            (flag, Add),
            (flag, Release),
        ] {
            // A write-back has the checks file what went before it.
            let update = [what.at(0, 0, 1).by(0), WriteBack.at(0, 0, 0)];
            let load = [Load.at(0, 0, 1).by(1), WriteBack.at(0, 0, 0)];
            for script in [
                lanes(2, &[signal, &update, &relay(0, 128), &load]),
                lanes(2, &[signal, &load, &relay(1, 128), &update]),
            ] {
                rig.finds(&script, Kind::BlockRace, &[Load, what]);
            }
        }
    }
}

#[test]
fn a_queue_orders_a_push_before_its_pop_and_a_free_before_the_slots_next_push() {
    for rig in Rig::all(true) {
        for (producer, consumer) in [(0, 1), (1, 0)] {
            let script = |parts: &[&[Step]]| lanes(WITH_MATRIX_CORE, parts);
            let races =
                |parts: &[&[Step]]| rig.finds(&script(parts), Kind::BlockRace, &[Load, Store]);
            let store = [Store.at(0, 0, 16).by(producer)];
            let load = [Load.at(0, 8, 1).by(consumer)];
            let push = Push.at(0, 0, 0).by(producer);
            let [add, await_add] = relay(producer, 128);
            let send = [push, add, await_add, Pop.at(0, 0, 0).by(consumer)];
            rig.passes(&script(&[&store, &send, &load]));
            races(&[&send, &store, &load]);
            races(&[&store, &load, &send]);

            let [add, await_add] = relay(consumer, 192);
            let reuse = [Free.at(0, 0, 0).by(consumer), add, await_add, push];
            rig.passes(&script(&[&send, &load, &reuse, &store]));
            races(&[&send, &reuse, &load, &store]);
        }
    }
}

#[test]
fn blocks_that_start_together_wait_at_a_syncall_for_those_that_have_not_returned() {
    for rig in Rig::all(true) {
        let sync = SyncAll.at(0, 0, 0);
        let exchange = [
            Store.at(0, 0, 16).shifted(16),
            WriteBack.at(0, 0, 0),
            sync,
            Load.at(0, 0, 32),
        ];
        rig.passes(&together(task(&[Existing.whole(OUTPUT)], &exchange)));
        rig.passes(&together(task(&[InOut.whole(INOUT)], &[sync.by(0)])));
    }
}
