//! The checks of global memory: each kind of finding beside a correct twin that raises none.

mod gangs;
mod guards;
mod plants;
mod rust;
mod script;

use simpler::findings::{Finding, Kind};

use script::Action::{BeginManualScope, BeginScope, EndScope, Read, Submit, Write};
use script::As::{Existing, Filled, InOut, Input, New, NoDep};
use script::Do::{self, *};
use script::{Action, FIRST_NEW, INOUT, INPUT, OUTPUT, Rig, Task, task};

/// The lines of a finding's accesses, rising.
fn lines(finding: &Finding) -> Vec<u32> {
    let accesses = [&finding.access].into_iter().chain(&finding.other);
    let mut lines = Vec::from_iter(accesses.map(|it| it.source.as_ref().unwrap().line));
    lines.sort_unstable();
    lines
}

impl Rig {
    #[track_caller]
    fn passes(&self, actions: &[Action]) {
        assert_eq!(self.run(actions), []);
    }

    /// Asserts that the one finding is of `kind`, at the lines of `steps`, and gives its index.
    #[track_caller]
    fn finds(&self, actions: &[Action], kind: Kind, steps: &[Do]) -> Vec<i64> {
        let findings = self.run(actions);
        let found = Vec::from_iter(findings.iter().map(|it| (it.kind, lines(it))));
        let expected = Vec::from_iter(steps.iter().map(|it| it.line()));
        assert_eq!(found, [(kind, expected)], "{findings:#?}");
        assert_eq!(findings[0].access.kernel, "steps");
        findings[0].access.tensor.clone().unwrap().index
    }
}

fn blocks(blocks: u32, task: Task) -> Action {
    Submit(Task { blocks, ..task })
}

fn after(producer: usize, task: Task) -> Action {
    let after = vec![producer];
    Submit(Task { after, ..task })
}

#[test]
fn an_access_keeps_to_the_bytes_of_its_views() {
    for rig in Rig::all(true) {
        let tile = [InOut.part(INOUT, [2, 16], [3, 16])];
        let one = |step| [Submit(task(&tile, &[step]))];
        for what in [Load, Store, Add] {
            rig.passes(&one(what.at(0, 2 * 64, 16)));
            let index = |first, count| {
                rig.finds(&one(what.at(0, first, count)), Kind::OutOfBounds, &[what])
            };
            assert_eq!(index(64, 17), [1, 16]);
            assert_eq!(index(2 * 64, 17), [2, 16]);
            index(-1, 1);
        }
        rig.passes(&one(StoreByte.at(0, 63, 1)));
        rig.finds(
            &one(StoreByte.at(0, 64, 1)),
            Kind::OutOfBounds,
            &[StoreByte],
        );
        rig.passes(&one(Fill.at(0, 64, 0)));
        rig.finds(&one(Fill.at(0, 65, 0)), Kind::OutOfBounds, &[Fill]);
        rig.finds(&one(CopyFrom.at(0, 0, 0)), Kind::OutOfBounds, &[CopyFrom]);
        rig.passes(&one(CastFrom.at(0, 64, 0)));
        rig.finds(&one(CastFrom.at(0, 63, 0)), Kind::OutOfBounds, &[CastFrom]);
        rig.finds(&one(Wild.at(0, 0, 0)), Kind::OutOfBounds, &[Wild]);
        let other = [Submit(task(
            &[Input.whole(INPUT)],
            &[Load.at(0, 32 * 64 + 256, 1)],
        ))];
        rig.finds(&other, Kind::OutOfBounds, &[Load]);
    }
}

#[test]
fn a_store_to_an_input_is_stopped_before_it_is_done() {
    for rig in Rig::all(true) {
        let buffer = rig.worker.upload(&[1u32; 64], &[1, 64]).unwrap();
        let halves = [
            Input.part(0, [0, 0], [1, 32]),
            InOut.part(0, [0, 32], [1, 32]),
        ];
        let run = |tensor| {
            let actions = [Submit(task(&halves, &[Store.at(tensor, 5, 1)]))];
            rig.run_with(&actions, simpler::Args::new().device(&buffer))
        };
        assert_eq!(run(1), []);
        let findings = run(0);
        assert_eq!(findings[0].kind, Kind::StoreToInput);
        assert_eq!(lines(&findings[0]), [Store.line()]);
        let data = buffer.to_vec::<u32>().unwrap();
        assert_eq!([data[5], data[37]], [1, 7]);
        let lost = [Submit(task(&[NoDep.whole(INPUT)], &[Store.at(0, 0, 1)]))];
        rig.finds(&lost, Kind::StoreToInput, &[Store]);
    }
}

#[test]
fn a_read_needs_an_earlier_write() {
    let kind = Kind::UninitializedRead;
    for mut rig in Rig::all(true) {
        for tensor in [New.row(100), Existing.whole(OUTPUT)] {
            let own = |count| {
                [Submit(task(
                    &[tensor],
                    &[Store.at(0, 0, count), Load.at(0, 0, 100)],
                ))]
            };
            rig.passes(&own(100));
            let index = rig.finds(&own(99), kind, &[Load]);
            assert_eq!(index[0] * 64 + index[1], 99);
            let word = |stored| {
                let stores = (0..stored).map(|it| StoreByte.at(0, it, 1));
                let steps = Vec::from_iter(stores.chain([Load.at(0, 0, 1)]));
                [Submit(task(&[tensor], &steps))]
            };
            rig.passes(&word(4));
            rig.finds(&word(3), kind, &[Load]);
            rig.finds(&[Submit(task(&[tensor], &[Add.at(0, 3, 1)]))], kind, &[Add]);
        }
        rig.passes(&[Submit(task(&[InOut.whole(INOUT)], &[Load.at(0, 0, 100)]))]);
        let even = Submit(task(&[New.row(1024)], &[StoreEven.at(0, 0, 512)]));
        let reader = |step| Submit(task(&[Input.whole(FIRST_NEW)], &[step]));
        rig.passes(&[even.clone(), reader(Load.at(0, 1022, 1))]);
        assert_eq!(
            rig.finds(&[even, reader(CopyFrom.at(0, 64, 0))], kind, &[CopyFrom]),
            [0, 65]
        );

        let first = |count| Submit(task(&[InOut.whole(OUTPUT)], &[Load.at(0, 0, count)]));
        rig.passes(&[Write(OUTPUT), first(1)]);
        assert_eq!(rig.finds(&[Write(OUTPUT), first(2)], kind, &[Load]), [0, 1]);
        if rig.is_streamed {
            rig.passes(&[Submit(task(&[Filled.row(100)], &[Load.at(0, 0, 100)]))]);
        }

        // Each scope gets the bytes of the one before.
        rig.config.runtime_env.ring_heap = [1024; 4];
        let scope = |steps: &[_]| [BeginScope, Submit(task(&[New.row(256)], steps)), EndScope];
        let written = scope(&[Store.at(0, 0, 256), Load.at(0, 0, 256)]);
        rig.passes(&[written.clone(), written.clone()].concat());
        rig.finds(
            &[written, scope(&[Reload.at(0, 9, 1)])].concat(),
            kind,
            &[Reload],
        );
    }
}

#[test]
fn a_device_buffer_is_unwritten_until_a_copy_or_any_run_writes_it() {
    for rig in Rig::all(true) {
        let buffer = (rig
            .worker
            .uninitialized(simpler::DataType::Uint32, &[1, 64]))
        .unwrap();
        let unwritten = |step| {
            let actions = [Submit(task(&[InOut.whole(0)], &[step]))];
            let findings = rig.run_with(&actions, simpler::Args::new().device(&buffer));
            assert!(findings.iter().all(|it| it.kind == Kind::UninitializedRead));
            Some(findings.first()?.access.tensor.as_ref()?.index[1])
        };
        assert_eq!(unwritten(Load.at(0, 0, 64)), Some(0));
        buffer.write(0, &[0x7FFA_7F00u32; 10]).unwrap();
        assert_eq!(unwritten(Store.at(0, 10, 20)), None);
        assert_eq!(unwritten(Load.at(0, 0, 30)), None);
        assert_eq!(unwritten(Load.at(0, 0, 64)), Some(30));

        // The last byte of the first word was copied, though it has the bits of poison.
        let stores = (0..3).map(|it| StoreByte.at(0, it, 1));
        let steps = Vec::from_iter(stores.chain([Load.at(0, 0, 1)]));
        let actions = [Submit(task(&[InOut.whole(0)], &steps))];
        assert_eq!(
            rig.run_with(&actions, simpler::Args::new().device(&buffer)),
            []
        );
    }
}

#[test]
fn blocks_that_share_bytes_race() {
    for rig in Rig::all(true) {
        let z = [InOut.whole(INOUT)];
        rig.passes(&[blocks(20, task(&z, &[Store.at(0, 0, 16).shifted(16)]))]);
        let overlapping = [blocks(20, task(&z, &[Store.at(0, 0, 32).shifted(16)]))];
        rig.finds(&overlapping, Kind::BlockRace, &[Store, Store]);
        rig.passes(&[blocks(20, task(&z, &[Add.at(0, 0, 4), Load.at(0, 4, 4)]))]);
        let peeking = [blocks(
            2,
            task(&z, &[Add.at(0, 0, 4).by(0), Load.at(0, 3, 4).by(1)]),
        )];
        rig.finds(&peeking, Kind::BlockRace, &[Load, Add]);
    }
}

#[test]
fn tasks_race_unless_something_orders_them() {
    for rig in Rig::all(true) {
        let writer = |access: script::As| task(&[access.whole(OUTPUT)], &[Store.at(0, 0, 16)]);
        let reader = |access: script::As| task(&[access.whole(OUTPUT)], &[Load.at(0, 15, 1)]);
        let races = |actions: &[Action]| rig.finds(actions, Kind::TaskRace, &[Load, Store]);
        rig.passes(&[Submit(writer(InOut)), Submit(reader(Input))]);
        assert_eq!(
            races(&[Submit(writer(InOut)), Submit(reader(NoDep))]),
            [0, 15]
        );
        races(&[Submit(reader(NoDep)), Submit(writer(InOut))]);
        let idle = task(&[Input.whole(INPUT)], &[]);
        let manual = |last| {
            [
                BeginManualScope,
                Submit(writer(InOut)),
                after(0, idle.clone()),
                last,
                EndScope,
            ]
        };
        rig.passes(&manual(after(1, reader(Input))));
        races(&manual(Submit(reader(Input))));
        if rig.is_streamed {
            rig.passes(&[Submit(writer(NoDep)), Read(OUTPUT), Submit(reader(NoDep))]);
            races(&[Submit(writer(NoDep)), Read(INOUT), Submit(reader(NoDep))]);
        }
    }
}

#[test]
fn a_line_has_one_writer_at_a_time_who_writes_it_back() {
    for rig in Rig::all(true) {
        let z = [InOut.whole(INOUT)];
        let each = |shift| [blocks(16, task(&z, &[Store.at(0, 0, 1).shifted(shift)]))];
        rig.passes(&each(16));
        rig.finds(&each(1), Kind::SharedCacheLine, &[Store, Store]);
        let half =
            |col, what: Do| task(&[InOut.part(INOUT, [0, col], [1, 8])], &[what.at(0, 0, 8)]);
        rig.passes(&[Submit(half(0, Store)), after(0, half(8, Restore))]);
        let unordered = [Submit(half(0, Store)), Submit(half(8, Restore))];
        rig.finds(&unordered, Kind::SharedCacheLine, &[Store, Restore]);

        let only = |steps: &[_]| {
            [Submit(Task {
                steps: steps.to_vec(),
                ..task(&z, &[])
            })]
        };
        let kind = Kind::MissingWriteBack;
        let store = Store.at(0, 3, 40);
        let line = |first| WriteLineBack.at(0, first, 0);
        assert_eq!(rig.finds(&only(&[store]), kind, &[Store]), [0, 3]);
        let later = Restore.at(0, 4, 9);
        assert_eq!(rig.finds(&only(&[store, later]), kind, &[Store]), [0, 3]);
        rig.passes(&only(&[store, line(16), line(0), line(47)]));
        assert_eq!(
            rig.finds(&only(&[store, line(0), line(32)]), kind, &[Store]),
            [0, 16]
        );
        rig.finds(
            &only(&[store, WriteBack.at(0, 0, 0), Restore.at(0, 5, 1)]),
            kind,
            &[Restore],
        );
    }
}
