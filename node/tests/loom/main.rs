//! Model-checks the event count and the mailbox. These are the source files that ship, on
//! loom's atomics.

#[expect(dead_code)]
#[path = "../../src/event_count.rs"]
mod event_count;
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

use event_count::EventCount;
use mailbox::{Frame, State};
use sync::AtomicBool;

fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(model);
}

#[test]
fn a_sleeper_is_woken_by_each_of_two_notifiers_and_sees_their_events() {
    check(|| {
        let event_count = Arc::new(EventCount::default());
        let events = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
        let notifiers = events.clone().map(|event| {
            let event_count = Arc::clone(&event_count);
            thread::spawn(move || {
                event.store(true, Relaxed);
                event_count.notify();
            })
        });
        for event in events {
            assert!(event_count.wait(Duration::MAX, || event.load(Relaxed)));
        }
        notifiers.into_iter().for_each(|it| it.join().unwrap());
    });
}

#[test]
fn a_frame_carries_each_order_and_its_reply_whole() {
    const REQUESTS: [u32; 2] = [7, 1234];
    check(|| {
        let shared = Arc::new((Frame::<8>::default(), EventCount::default()));
        let for_child = Arc::clone(&shared);
        let child = thread::spawn(move || {
            let (frame, parent) = &*for_child;
            for turn in 0..REQUESTS.len() as u32 {
                frame
                    .event_count
                    .wait(Duration::MAX, || frame.is(State::Posted));
                assert_eq!(frame.turn.load(Relaxed), turn);
                let request: u32 = frame.receive().unwrap();
                frame.set(State::Started);
                frame.send(&(request * 100), State::Replied).unwrap();
                parent.notify();
            }
        });
        let (frame, own) = &*shared;
        for (turn, request) in (0..).zip(REQUESTS) {
            frame.turn.store(turn, Relaxed);
            frame.send(&request, State::Posted).unwrap();
            frame.event_count.notify();
            own.wait(Duration::MAX, || frame.is(State::Replied));
            assert_eq!(frame.receive::<u32>().unwrap(), request * 100);
            frame.set(State::Idle);
        }
        child.join().unwrap();
    });
}
