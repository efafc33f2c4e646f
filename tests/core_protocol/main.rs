//! One suite for the core's side of the protocol, run against the crate's loop and the images'.

mod loops;
mod rig;

use simpler_abi::protocol::payload;
use simpler_abi::{CoreId, LINE, Layout};

use loops::Loop;
use rig::Event::{Cond, Kernel, PipeOvertaken, WriteBackOvertaken};
use rig::{PHYSICAL_ID, Rig};

const IDLE: u32 = 0x7FFF_FFFD;
const EXIT: u32 = 0x7FFF_FFF0;
const SYNC_BASE: u64 = 0xF00D;
const FIN: u32 = 1 << 31;
const READY: rig::Event = Cond(0xFFFF_FFFF, [0; 2]);
const EXITED: rig::Event = Cond(0xFFFF_FFFE, [0; 2]);

/// A core of one loop, which has introduced itself.
struct Case {
    which: Loop,
    core: CoreId,
    rig: Rig,
}

/// Runs `test` on each loop, as an AIC and as both AIVs of a cluster.
fn for_each_loop(stale_command: u32, test: impl Fn(&mut Case)) {
    for which in [Loop::Rust, Loop::Image(0), Loop::Image(1)] {
        for core in [2, 5, 6].map(CoreId) {
            println!("{which:?} on {core:?}");
            let sync_base = if matches!(which, Loop::Image(0)) {
                SYNC_BASE
            } else {
                0
            };
            let rig = Rig::launch(core, stale_command, sync_base, move |core| which.run(core));
            test(&mut Case { which, core, rig });
        }
    }
}

impl Case {
    fn answer(&mut self) {
        let payloads = self.rig.layout.address(self.rig.layout.payloads(self.core));
        self.rig.chip().memory[Layout::handshake(self.core).0 + 1] = payloads.0;
    }

    fn open(&mut self) {
        self.answer();
        assert_eq!(self.rig.command(IDLE), [READY]);
    }

    fn release(&mut self, cores: u64) {
        self.rig.chip().memory[Layout::RELEASED.0] = cores;
        assert_eq!(self.rig.command(IDLE), []);
    }

    fn slot(&self, number: u32) -> usize {
        self.rig.layout.payloads(self.core).0 + number as usize % 2 * 64
    }

    fn post(&mut self, number: u32, argument: u64, timed: bool) -> Vec<rig::Event> {
        self.post_counted(number, argument, timed, 0)
    }

    fn post_counted(
        &mut self,
        number: u32,
        argument: u64,
        timed: bool,
        counted: u64,
    ) -> Vec<rig::Event> {
        let flags = u64::from(timed) << 48 | counted << 56;
        let at = self.slot(number);
        let code = loops::kernel as *const () as u64;
        self.rig.chip().memory[at..at + 2].copy_from_slice(&[code, flags]);
        self.rig.chip().memory[at + payload::ARGS] = argument;
        self.rig.command(number)
    }
}

#[test]
fn a_core_publishes_who_it_is_and_reports_nothing_while_its_window_is_closed() {
    for_each_loop(0, |case| {
        let at = Layout::handshake(case.core).0;
        let index = u64::from(case.core.0);
        let kind = u64::from(case.core.0 >= 3);
        assert_eq!(
            case.rig.chip().memory[at..at + 3],
            [(index + 1) << 32, 0, kind | u64::from(PHYSICAL_ID) << 32]
        );
        case.answer();
        assert_eq!(case.rig.command(0), []);
        assert_eq!(case.rig.command(IDLE), [READY]);
        let is_a2a3 = matches!(case.which, Loop::Image(0));
        assert_eq!(case.rig.chip().sync_base, is_a2a3.then_some(SYNC_BASE));
    });
}

#[test]
fn the_last_launchs_command_does_not_pass_for_an_answer() {
    for_each_loop(IDLE, |case| {
        assert_eq!(case.rig.command(IDLE), []);
        case.open();
    });
}

#[test]
fn each_new_number_runs_once_from_a_fresh_look_at_the_payload_that_its_low_bit_picks() {
    for_each_loop(0, |case| {
        case.open();
        for (number, argument) in [1, 2, 3, 0x7FFF_FFEE, 0x7FFF_FFEF, 2].into_iter().zip(70..) {
            let expected = [
                Cond(number, [0; 2]),
                Kernel(argument),
                Cond(number | FIN, [0; 2]),
            ];
            assert_eq!(case.post(number, argument, false), expected);
            assert_eq!(case.rig.command(number), []);
        }
    });
}

#[test]
fn a_task_that_overtakes_the_opening_command_is_run() {
    for_each_loop(0, |case| {
        case.answer();
        assert_eq!(
            case.post(1, 9, false),
            [READY, Cond(1, [0; 2]), Kernel(9), Cond(1 | FIN, [0; 2])]
        );
    });
}

#[test]
fn stamps_enclose_the_kernel_and_reach_memory_before_fin() {
    for_each_loop(0, |case| {
        case.open();
        assert_eq!(
            case.post(1, 9, true),
            [Cond(1, [0; 2]), Kernel(9), Cond(1 | FIN, [0, 4])]
        );
        let at = case.slot(1) + payload::STAMPS;
        assert_eq!(case.rig.chip().memory[at..at + 3], [1, 2, 4]);
    });
}

#[test]
#[cfg(feature = "dfx")]
fn an_a5s_core_takes_its_counts_as_soon_as_it_has_stopped_counting() {
    for timed in [false, true] {
        for_each_loop(0, |case| {
            if matches!(case.which, Loop::Image(0)) {
                return;
            }
            case.open();
            let payloads = case.slot(0);
            case.rig.chip().memory[payloads + payload::WINDOW] = rig::WINDOW;
            assert!(
                !case
                    .post_counted(1, 9, timed, 2)
                    .contains(&WriteBackOvertaken)
            );
            let [first, total] =
                [0, 5].map(|word| case.rig.chip().memory[payloads + payload::COUNTS + word]);
            assert_eq!([first, total], [0x4218_0000_4210, 0x4264_0000_4260]);
        });
    }
}

#[test]
fn exit_ends_the_loop_whenever_it_comes() {
    for tasks in 0..3 {
        for_each_loop(0, |case| {
            case.answer();
            (1..=tasks).for_each(|number| drop(case.post(number, 0, false)));
            let expected = if tasks == 0 {
                &[READY, EXITED][..]
            } else {
                &[EXITED]
            };
            assert_eq!(case.rig.command(EXIT), expected);
            case.release(1 << case.core.0);
            assert!(case.rig.has_returned);
        });
    }
}

#[test]
fn a_kernels_write_back_reaches_memory_before_fin() {
    for_each_loop(0, |case| {
        case.open();
        assert!(!case.post(1, 77, false).contains(&WriteBackOvertaken));
        assert_eq!(case.rig.chip().memory.last(), Some(&77));
    });
}

#[test]
fn a_kernels_pipes_are_idle_before_fin() {
    for_each_loop(0, |case| {
        case.open();
        assert!(!case.post(1, 9, false).contains(&PipeOvertaken));
    });
}

#[test]
fn a_kernel_on_an_npu_sees_what_others_wrote_to_its_tensors() {
    for_each_loop(0, |case| {
        // In the simulator that is up to whoever calls the kernel.
        if matches!(case.which, Loop::Rust) {
            return;
        }
        case.open();
        for (number, input) in [(1, 50), (2, 60)] {
            let at = case.rig.layout.end.0 - 2 * LINE;
            case.rig.chip().memory[at] = input;
            case.post(number, 9, false);
            assert_eq!(case.rig.chip().kernel_input, input);
        }
    });
}

#[test]
fn a_core_that_has_exited_returns_only_once_it_is_released() {
    for_each_loop(0, |case| {
        case.open();
        assert_eq!(case.rig.command(EXIT), [EXITED]);
        case.release(!(1 << case.core.0));
        assert!(!case.rig.has_returned);
        case.release(1 << case.core.0);
        assert!(case.rig.has_returned);
    });
}

#[test]
fn a_window_that_is_closed_under_a_core_is_no_task() {
    for_each_loop(0, |case| {
        case.open();
        case.post(1, 9, false);
        assert_eq!(case.rig.command(0), [EXITED]);
    });
}

#[test]
fn a_core_that_was_given_up_on_takes_its_closed_window_for_an_exit_and_returns() {
    for tasks in 0..3 {
        for_each_loop(0, |case| {
            case.open();
            (1..=tasks).for_each(|number| drop(case.post(number, 0, false)));
            case.rig.chip().memory[Layout::RELEASED.0] = 1 << case.core.0;
            assert_eq!(case.rig.command(0), [EXITED]);
            assert!(case.rig.has_returned);
        });
    }
}
