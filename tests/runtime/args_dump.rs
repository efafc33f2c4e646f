//! What the args dump holds, on every scheduler.

use std::path::Path;

use half::{bf16, f16};
use simpler::device::{Comparison, Kernel, Orchestration, OrchestrationFn, Result, Task};
use simpler::{Args, CallConfig, Callable, CoreKind, DataType, Scheduler, SimClock, Worker};
use simpler_analysis::dump_viewer;
use simpler_capture::args_dump::Role::{Inout, Input, Output};
use simpler_capture::args_dump::Stage::{After, Before};
use simpler_capture::args_dump::{Dump, Entry};

use crate::increment;
use crate::setups::{Setup, on_both_clocks};

/// A row is longer than a record, and does not end with one.
const ROWS: u32 = 6;
const COLUMNS: u32 = 80;

/// Fills its last tensor with sevens.
fn fill(k: &Kernel) -> Result {
    let last = k.tensor(k.tensor_count() - 1)?;
    k.store(&last, &vec![7u32; last.len()])
}

fn count_in_own_row(k: &Kernel) -> Result {
    let row = k.tensor(0)?.index(k.block_index())?;
    let tile = k.load::<u32>(&row)?;
    tile.iter_mut().for_each(|x| *x += 1);
    k.store(&row, tile)
}

/// Runs on a matrix that counts up from `first`.
fn record(
    worker: &Worker,
    orchestration: OrchestrationFn,
    level: u8,
    first: u32,
    folder: &Path,
) -> (Dump, Scheduler) {
    let callable = Callable::new("dumped", orchestration)
        .kernel(0, "increment", CoreKind::Aiv, increment)
        .kernel(1, "fill", CoreKind::Aiv, fill)
        .kernel(2, "idle", CoreKind::Aiv, |_| Ok(()))
        .kernel(3, "rows", CoreKind::Aic, count_in_own_row);
    let mut config = CallConfig::default();
    config.enable_dump_args = level;
    config.output_prefix = folder.into();
    let mut matrix = Vec::from_iter(first..first + ROWS * COLUMNS);
    let args = Args::new().inout(&mut matrix, &[ROWS as usize, COLUMNS as usize]);
    let outcome = worker
        .run(&worker.register(callable).unwrap(), args, &config)
        .unwrap();
    assert_eq!(outcome.lost_records, 0);
    (Dump::read(folder).unwrap(), outcome.scheduler)
}

/// Checks the dump on each scheduler and clock, in the usual record buffers and the smallest.
fn everywhere(orchestration: OrchestrationFn, level: u8, check: impl Fn(&Dump, Setup, Scheduler)) {
    let folder = tempfile::tempdir().unwrap();
    for (setup, clock) in on_both_clocks(&Setup::MAIN) {
        for is_small in [false, true] {
            let worker = setup.worker(clock, |config| {
                config.clusters = Some(2);
                config.record_capacity = if is_small { 2 } else { config.record_capacity };
            });
            let (dump, scheduler) = record(&worker, orchestration, level, 0, folder.path());
            assert_eq!(dump.level, Some(level));
            check(&dump, setup, scheduler);
        }
    }
}

fn values(dump: &Dump, entry: &Entry) -> Vec<u32> {
    let bytes = dump.payload(entry).unwrap();
    Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes))
}

fn all_values(dump: &Dump) -> Vec<Vec<u32>> {
    Vec::from_iter(dump.entries.iter().map(|entry| values(dump, entry)))
}

fn counting(from: u32) -> Vec<u32> {
    Vec::from_iter(from..from + ROWS * COLUMNS)
}

#[test]
fn each_level_takes_its_arguments_and_payloads() {
    fn orchestrate(o: &mut Orchestration) -> Result {
        let matrix = o.tensor(0)?;
        o.submit(
            Task::aiv(0)
                .inout(&matrix)
                .dump_tensor()
                .scalar(5u32)
                .scalar(6u32)
                .dump_scalar(),
        )?;
        let reader = o
            .submit(
                Task::aiv(1)
                    .input(&matrix)
                    .output(DataType::Uint32, &[3])
                    .dump_tensor(),
            )?
            .id();
        o.submit(
            Task::aiv(1)
                .output_existing(&matrix.index(0)?)
                .after([reader]),
        )
        .map(drop)
    }
    let arguments = [
        ((0, Before, Inout, 0), true, counting(0)),
        ((0, Before, Input, 1), false, vec![]),
        ((0, Before, Input, 2), true, vec![]),
        ((0, After, Inout, 0), true, counting(1)),
        ((1, Before, Input, 0), false, counting(1)),
        ((1, After, Output, 1), true, vec![7; 3]),
        ((2, After, Output, 0), false, vec![7; COLUMNS as usize]),
    ];
    for level in 1..=3 {
        let listed = arguments
            .iter()
            .filter(|(_, marked, _)| *marked || level > 1);
        let expected = Vec::from_iter(listed.map(|(place, marked, held)| {
            (
                *place,
                if *marked || level == 2 {
                    held.clone()
                } else {
                    vec![]
                },
            )
        }));
        everywhere(orchestrate, level, |dump, setup, scheduler| {
            let place = |it: &Entry| (it.task.local(), it.stage, it.role, it.index);
            let found = dump.entries.iter().map(|it| (place(it), values(dump, it)));
            assert_eq!(Vec::from_iter(found), expected);
            assert_eq!(scheduler == Scheduler::Aicore, setup == Setup::OnCores);
            assert_eq!(dump.provenance.platform, Some("a5sim".into()));
        });
    }
}

#[test]
fn scalars_keep_their_types_and_bits() {
    fn orchestrate(o: &mut Orchestration) -> Result {
        let mut task = Task::aiv(2);
        task.scalar(0.1f32).scalar(f32::from_bits(0xFFC0_0001));
        task.scalar(f16::ONE).scalar(bf16::NEG_ONE);
        task.scalar(-1i8)
            .scalar(-2i16)
            .scalar(-3i32)
            .scalar(i64::MIN);
        o.submit(task.scalar(u64::MAX)).map(drop)
    }
    let expected = [
        (DataType::Float32, 0x3DCC_CCCD),
        (DataType::Float32, 0xFFC0_0001),
        (DataType::Float16, 0x3C00),
        (DataType::Bfloat16, 0xBF80),
        (DataType::Int8, 0xFF),
        (DataType::Int16, 0xFFFE),
        (DataType::Int32, 0xFFFF_FFFD),
        (DataType::Int64, 1 << 63),
        (DataType::Uint64, u64::MAX),
    ];
    everywhere(orchestrate, 2, |dump, _, _| {
        let found = dump.entries.iter().map(|it| (it.dtype, it.scalar.unwrap()));
        assert_eq!(Vec::from_iter(found), expected);
    });
}

#[test]
fn views_are_gathered_row_major() {
    fn orchestrate(o: &mut Orchestration) -> Result {
        let matrix = o.tensor(0)?;
        let views = [
            matrix.transpose(0, 1)?,
            matrix.view(&[3, 70], &[2, 5])?,
            matrix.step_by(1, 3)?,
            matrix.slice(0, 2..2)?,
            matrix.index(4)?,
        ];
        let mut task = Task::aiv(2);
        views.iter().for_each(|view| _ = task.input(view));
        o.submit(&task).map(drop)
    }
    let grid = |rows, columns, at: fn(u32, u32) -> u32| {
        Vec::from_iter((0..rows).flat_map(|i| (0..columns).map(move |j| at(i, j))))
    };
    let expected = [
        grid(COLUMNS, ROWS, |i, j| j * COLUMNS + i),
        grid(3, 70, |i, j| (i + 2) * COLUMNS + j + 5),
        grid(ROWS, 27, |i, j| i * COLUMNS + 3 * j),
        vec![],
        grid(1, COLUMNS, |_, j| 4 * COLUMNS + j),
    ];
    everywhere(orchestrate, 2, |dump, _, _| {
        assert_eq!(all_values(dump), expected);
        assert!(dump.entries.iter().all(Entry::is_whole));
        let layout = |it: &Entry| (it.strides.to_vec(), it.start_offset, it.is_contiguous());
        let layouts = [
            (vec![1, 80], 0, false),
            (vec![80, 1], 165, false),
            (vec![1], 320, true),
        ];
        assert_eq!([0, 1, 4].map(|index| layout(&dump.entries[index])), layouts);
    });
}

#[test]
fn a_wide_task_is_dumped_once_around_all_its_blocks() {
    fn orchestrate(o: &mut Orchestration) -> Result {
        let matrix = o.tensor(0)?;
        let rows = ROWS as usize;
        o.submit(Task::aic(3).inout(&matrix).blocks(rows))?;
        o.submit(
            Task::mix(Some(3), None, Some(2))
                .inout(&matrix)
                .blocks(rows),
        )?;
        o.submit(Task::aiv(2).input(&matrix).blocks(4).sync_start())
            .map(drop)
    }
    everywhere(orchestrate, 2, |dump, _, _| {
        assert_eq!(all_values(dump), [0, 1, 1, 2, 2].map(counting));
        let form = |index: usize| {
            (
                &dump.entries[index].kernels[..],
                dump.entries[index].block_num,
            )
        };
        assert_eq!(
            [0, 2, 4].map(form),
            [(&[3][..], 6), (&[3, 2], 6), (&[2], 4)]
        );
    });
}

#[test]
fn tasks_that_run_nothing_are_left_out() {
    fn orchestrate(o: &mut Orchestration) -> Result {
        let matrix = o.tensor(0)?;
        o.submit(Task::dummy().inout(&matrix))?;
        for target in [1, 0] {
            o.submit(Task::aiv(0).inout(&matrix).predicate(
                &matrix.view(&[1, 1], &[0, 0])?,
                Comparison::Eq,
                target,
            ))?;
        }
        Ok(())
    }
    everywhere(orchestrate, 2, |dump, _, _| {
        assert_eq!(all_values(dump), [0, 1].map(counting));
        assert!(dump.entries.iter().all(|it| it.task.local() == 2));
    });
}

/// Neither the ids nor the order of the payloads give the order of this chain.
#[test]
fn a_diff_follows_a_chain_across_rings_and_schedulers() {
    fn orchestrate(o: &mut Orchestration) -> Result {
        let matrix = o.tensor(0)?;
        (0..10).try_for_each(|_| {
            o.scope(|o| o.submit(Task::aiv(0).inout(&matrix)).map(drop))?;
            o.submit(Task::aic(3).inout(&matrix)).map(drop)
        })
    }
    let worker = Setup::Streamed.worker(SimClock::Virtual, |_| {});
    let folders = [0, 1].map(|first| {
        let folder = tempfile::tempdir().unwrap();
        record(&worker, orchestrate, 2, first, folder.path());
        folder
    });
    let diff = dump_viewer::diff(Some(folders[0].path()), folders[1].path()).unwrap();
    let diff = serde_json::to_value(diff).unwrap();
    let order = diff["differing"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["task_id"].as_str().unwrap());
    let chain = (0..10u64).flat_map(|step| [1 << 32 | step, step].map(|id| format!("{id:#018x}")));
    assert_eq!(Vec::from_iter(order), Vec::from_iter(chain));
}
