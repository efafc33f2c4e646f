//! Model-checks the bell and the mailbox. These are the source files that ship, on loom's atomics.

#[expect(dead_code)]
#[path = "../../src/bell.rs"]
mod bell;
#[expect(dead_code)]
#[path = "../../src/chip/mailbox.rs"]
mod mailbox;
mod sync;

// What the mailbox names beside them.
mod job {
    pub(crate) fn garbled(cause: serde_json::Error) -> simpler_host::Error {
        simpler_host::Error::device(cause)
    }
}

mod memory {
    pub(crate) type Place = ();
}

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use loom::thread;

use bell::Bell;
use mailbox::{Frame, State};
use sync::AtomicBool;

fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(model);
}

#[test]
fn a_sleeper_is_woken_by_each_of_two_ringers_and_sees_what_they_rang_for() {
    check(|| {
        let bell = Arc::new(Bell::default());
        let events = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
        let ringers = events.clone().map(|event| {
            let bell = Arc::clone(&bell);
            thread::spawn(move || {
                event.store(true, Relaxed);
                bell.ring();
            })
        });
        for event in events {
            assert!(bell.wait(Duration::MAX, || event.load(Relaxed)));
        }
        ringers.into_iter().for_each(|it| it.join().unwrap());
    });
}

#[test]
fn a_frame_carries_each_order_and_its_reply_whole() {
    const ORDERS: [u32; 2] = [7, 1234];
    check(|| {
        let shared = Arc::new((Frame::<8>::default(), Bell::default()));
        let for_child = Arc::clone(&shared);
        let child = thread::spawn(move || {
            let (frame, parent) = &*for_child;
            for turn in 0..ORDERS.len() as u32 {
                frame.bell.wait(Duration::MAX, || frame.is(State::Posted));
                assert_eq!(frame.turn.load(Relaxed), turn);
                let order: u32 = frame.receive().unwrap();
                frame.set(State::Started);
                frame.send(&(order * 100), State::Replied).unwrap();
                parent.ring();
            }
        });
        let (frame, own) = &*shared;
        for (turn, order) in (0..).zip(ORDERS) {
            frame.turn.store(turn, Relaxed);
            frame.send(&order, State::Posted).unwrap();
            frame.bell.ring();
            own.wait(Duration::MAX, || frame.is(State::Replied));
            assert_eq!(frame.receive::<u32>().unwrap(), order * 100);
            frame.set(State::Idle);
        }
        child.join().unwrap();
    });
}
