//! Each expected time is worked out here from the chip's published rates, without the timer.

use std::collections::VecDeque;
use std::time::Duration;

use simpler_abi::pmu::Pipe::{Cube, Fixp, Mte1, Mte2, Mte3, Scalar, Vector};
use simpler_abi::{CoreId, DataType, Width};

use super::chip::{CACHE_LATENCY, ISSUE, MEMORY_LATENCY, TRANSFER_SETUP};
use super::*;
use crate::{
    Buffer, Event, Fifo, Flag, Global, GlobalLayout, Instruction, Operand, Settings, Tile, Transfer,
};

const WIDTH: Width = Width { clusters: 24 };
const GIB: f64 = 1.073741824;

fn floats(buffer: Buffer, rows: u32, cols: u32) -> Tile {
    Tile::plain(buffer, DataType::Float32, rows, cols)
}

/// A kernel that is written event by event.
struct Kernel(Recorder);

impl Kernel {
    fn on(core: u32) -> Self {
        Self(Recorder::new(CoreId(core), WIDTH, true))
    }

    fn issue(&mut self, name: &str, operands: &[Operand]) -> &mut Self {
        self.0.read(&Event::Instruction(Instruction {
            name,
            operands,
            settings: Settings::default(),
        }));
        self
    }

    fn compute(&mut self, name: &str, tiles: &[Tile]) -> &mut Self {
        self.issue(
            name,
            &Vec::from_iter(tiles.iter().copied().map(Operand::Tile)),
        )
    }

    /// Loads `tile` from rows that are `pitch` elements apart.
    fn load(&mut self, tile: Tile, address: u64, pitch: i64) -> &mut Self {
        let global = Global {
            address,
            shape: [1, 1, 1, tile.rows.into(), tile.cols.into()],
            strides: [1, 1, 1, pitch, 1],
            element: tile.element,
            layout: GlobalLayout::Nd,
        };
        self.issue("TLOAD", &[Operand::Tile(tile), Operand::Global(global)])
    }

    fn set(&mut self, from: Pipe, to: Pipe, id: u8) -> &mut Self {
        self.0.read(&Event::SetFlag(Flag { from, to, id }));
        self
    }

    fn wait(&mut self, from: Pipe, to: Pipe, id: u8) -> &mut Self {
        self.0.read(&Event::WaitFlag(Flag { from, to, id }));
        self
    }

    fn alone(self) -> Timing {
        play(vec![vec![self]]).remove(0)
    }
}

/// Starts all gangs at 0, and gives the timings by core.
fn play(gangs: Vec<Vec<Kernel>>) -> Vec<Timing> {
    let mut timer = Timer::default();
    for gang in gangs {
        timer.start(Vec::from_iter(
            gang.into_iter().map(|it| (0, it.0.into_program())),
        ));
    }
    while timer.step(u64::MAX) {}
    let mut timings = Vec::from_iter(std::iter::from_fn(|| timer.take_ended()));
    timings.sort_by_key(|it| it.core);
    timings
}

#[track_caller]
fn assert_near(found: f64, expected: f64, within: f64) {
    assert!((found - expected).abs() <= within, "{found} for {expected}");
}

#[test]
fn a_product_takes_a_cycle_a_block_and_two_in_fp32() {
    for (data_type, [m, k, n], cycles) in [
        (DataType::Float16, [128, 64, 256], 6 + 8 * 4 * 16),
        (DataType::Int8, [128, 64, 256], 6 + 8 * 2 * 16),
        (DataType::Float32, [128, 128, 128], 6 + 2 * 8 * 16 * 8),
        (DataType::Bfloat16, [1, 17, 17], 6 + 2 * 2),
    ] {
        let mut kernel = Kernel::on(0);
        let sum = floats(Buffer::L0C, m, n);
        let left = Tile::plain(Buffer::L0A, data_type, m, k);
        kernel.compute(
            "TMATMUL_ACC",
            &[sum, sum, left, Tile::plain(Buffer::L0B, data_type, k, n)],
        );
        let timing = kernel.alone();
        assert_near(timing.busy[Cube as usize], f64::from(cycles) / 1.85, 1e-6);
        assert_eq!(
            timing.totals.operations[Cube as usize],
            (2 * m * k * n).into()
        );
    }
}

#[test]
fn vector_instructions_are_near_ptos_own_fits_and_others_are_guesses() {
    let wide = floats(Buffer::Ub, 64, 128);
    // Slope for each element and bias, from its `formula_params.csv`.
    for (name, result, slope, bias) in [
        ("TMULS", wide, 0.0169, 17.5),
        ("TMUL", wide, 0.0325, 17.5),
        ("TEXP", wide, 0.0314, 30.1),
        ("TDIVS", wide, 0.0794, 36.5),
        ("TROWSUM", floats(Buffer::Ub, 64, 1), 0.0625, 61.5),
        ("TCOLMAX", floats(Buffer::Ub, 1, 128), 0.1571, 10.0),
    ] {
        let mut kernel = Kernel::on(24);
        kernel.compute(name, &[result, wide]);
        let timing = kernel.alone();
        let expected = (slope * 8192.0 + bias) / 1.85;
        assert_near(timing.busy[Vector as usize], expected, expected / 10.0);
        assert!(timing.totals.guessed.is_empty(), "{name}");
    }
    let mut kernel = Kernel::on(24);
    kernel.compute("TUNHEARD_OF", &[wide, wide]);
    let guessed = kernel.alone().totals.guessed;
    assert_near(guessed["TUNHEARD_OF"], 4.0 * 128.0 / 1.85, 1e-6);
}

#[test]
fn a_load_pays_for_short_rows_and_for_a_miss() {
    let time = |cols: u32, pitch, repeats| {
        let mut kernel = Kernel::on(24);
        for _ in 0..repeats {
            kernel.load(floats(Buffer::Ub, 8192 / cols, cols), 1 << 20, pitch);
            kernel.0.read(&Event::Barrier(None));
        }
        kernel.alone().end
    };
    let moving = 32768.0 / (101.0 * GIB);
    let fixed = ISSUE + TRANSFER_SETUP;
    assert_near(time(8, 8, 1), fixed + moving + MEMORY_LATENCY, 1e-6);
    assert_near(
        time(8, 8, 2) - time(8, 8, 1),
        fixed + moving + CACHE_LATENCY,
        1e-6,
    );
    assert_near(time(8, 16, 1), fixed + 4.0 * moving + MEMORY_LATENCY, 1e-6);
}

#[test]
fn two_buffers_hide_the_shorter_pipe_and_one_does_not() {
    const ROUNDS: u64 = 200;
    let data = floats(Buffer::Ub, 128, 128);
    let time = |buffers: u8| {
        let mut kernel = Kernel::on(24);
        (0..buffers).for_each(|id| _ = kernel.set(Vector, Mte2, id));
        for round in 0..ROUNDS {
            let id = round as u8 % buffers;
            kernel.wait(Vector, Mte2, id).load(data, round << 16, 128);
            kernel.set(Mte2, Vector, id).wait(Mte2, Vector, id);
            kernel.compute("TEXP", &[data, data]).set(Vector, Mte2, id);
        }
        kernel.alone()
    };
    let load = TRANSFER_SETUP + 65536.0 / (101.0 * GIB);
    let exp = (2.0 * 256.0 + 26.0) / 1.85;
    let serial = time(1);
    assert_near(serial.end / ROUNDS as f64, load + MEMORY_LATENCY + exp, 1.0);
    assert_near(serial.flag_waits[Mte2 as usize] / ROUNDS as f64, exp, 2.0);
    assert_near(time(3).end / ROUNDS as f64, load, 4.0);
    assert_near(
        time(2).end / ROUNDS as f64,
        load.max((load + MEMORY_LATENCY + exp) / 2.0),
        4.0,
    );
}

#[test]
fn a_wait_may_come_before_its_set_and_one_without_a_set_still_ends() {
    let data = floats(Buffer::Ub, 128, 128);
    let mut kernel = Kernel::on(24);
    kernel.wait(Mte2, Vector, 0).compute("TADD", &[data, data]);
    kernel
        .load(data, 0, 128)
        .set(Mte2, Vector, 0)
        .wait(Mte1, Mte3, 1);
    let spans = kernel.alone().spans;
    assert_eq!([&spans[0].name, &spans[1].name], ["TLOAD", "TADD"]);
    assert_eq!(spans[1].start, spans[0].end);
}

#[test]
fn cores_share_the_memory_fairly_and_the_cache_is_faster() {
    const TILES: u64 = 64;
    let timings = |cores: u32, distinct: u64| {
        let stream = |core: u32| {
            let mut kernel = Kernel::on(24 + core);
            for index in 0..TILES {
                let address = (u64::from(core) * TILES + index) % distinct;
                kernel.load(floats(Buffer::Ub, 128, 128), address << 16, 128);
            }
            vec![kernel]
        };
        play(Vec::from_iter((0..cores).map(stream)))
    };
    let bytes = (TILES << 16) as f64;
    let alone = TILES as f64 * TRANSFER_SETUP + bytes / (101.0 * GIB);
    for (cores, distinct, expected) in [
        (4, u64::MAX, alone),
        (48, u64::MAX, 48.0 * bytes / chip::MEMORY_BANDWIDTH),
        (48, 1, 48.0 * bytes / chip::CACHE_BANDWIDTH),
    ] {
        let timings = timings(cores, distinct);
        assert_eq!(timings.len(), cores as usize);
        for timing in timings {
            assert_near(timing.end, expected, expected / 50.0);
            assert_near(timing.contention, expected - alone, expected / 50.0);
        }
    }
}

#[test]
fn the_cache_fetches_what_a_plain_queue_of_lines_would() {
    const CAPACITY: usize = 300;
    let mut random = fastrand::Rng::with_seed(1);
    let mut cache = Cache::of_lines(CAPACITY as u64);
    let mut lines = VecDeque::new();
    for _ in 0..2000 {
        let address = random.u64(..300_000);
        let [rows, cols] = [random.u64(1..8), random.u64(1..700)];
        let pitch = cols + random.u64(..2) * random.u64(..3000);
        let mut expected = 0;
        for line in
            (0..rows * cols).map(|at| (address + 2 * (at / cols * pitch + at % cols) + 1) / 512)
        {
            if lines.back() != Some(&line) && !lines.contains(&line) {
                lines.push_back(line);
                lines.drain(..lines.len().saturating_sub(CAPACITY));
                expected += 512;
            }
        }
        let region = Region::new(address + address % 2, 2, [(rows, pitch), (cols, 1)]);
        assert_eq!(cache.access(&region, false).fetched, expected);
    }
}

#[test]
fn a_line_that_is_stored_twice_is_written_back_once_when_it_leaves() {
    let mut cache = Cache::of_lines(100);
    let lines = |first: u64, count: u64| Region::new(first * 512, 512, [(count, 1)]);
    for _ in 0..2 {
        assert_eq!(cache.access(&lines(0, 10), true), Default::default());
    }
    assert_eq!(cache.access(&lines(10, 90), false).written_back, 0);
    assert_eq!(cache.access(&lines(100, 10), false).written_back, 5120);
}

#[test]
fn a_full_queue_holds_the_matrix_core_to_the_vector_cores_pace() {
    const ROUNDS: u32 = 50;
    let fifo = Fifo {
        slot_bytes: 1024,
        slots: 2,
        id: 0,
        address: 1 << 20,
        has_unit_flag: false,
    };
    let result = floats(Buffer::L0C, 16, 16);
    let popped = floats(Buffer::Ub, 16, 16);
    let transfer = |tile| Transfer {
        fifo,
        tile: Some(tile),
        is_split: false,
    };
    let [mut cube, mut vector] = [0, 24].map(Kernel::on);
    for _ in 0..ROUNDS {
        cube.0.read(&Event::Push(transfer(&result)));
        vector.0.read(&Event::Pop(transfer(&popped)));
        vector.0.read(&Event::Barrier(None));
        vector.0.program().declare(10_000);
        vector.0.read(&Event::Free(transfer(&popped)));
    }
    let timings = play(vec![vec![cube, vector, Kernel::on(25)]]);
    let round = timings[1].end / f64::from(ROUNDS);
    assert_near(round, 10_000.0 + CACHE_LATENCY, 100.0);
    assert_near(timings[0].end, timings[1].end - 2.0 * round, 1000.0);
    assert!(timings[0].gang_waits[Fixp as usize] > 0.9 * timings[0].end);
}

#[test]
fn all_leave_a_barrier_when_the_last_has_come() {
    let kernel = |core, before, after| {
        let mut kernel = Kernel::on(core);
        let program = kernel.0.program();
        program.declare(before);
        program.meet();
        program.declare(after);
        kernel
    };
    let timings = play(vec![vec![kernel(0, 100, 7), kernel(24, 5000, 3)]]);
    assert_eq!([timings[0].end, timings[1].end], [6047.0, 6043.0]);
    assert_eq!(timings[0].gang_waits[Scalar as usize], 5940.0);
}

#[test]
fn an_endless_kernel_keeps_few_steps_and_all_its_time() {
    let rounds = 3 * MAX_STEPS;
    let data = floats(Buffer::Ub, 128, 128);
    let fifo = Fifo {
        slot_bytes: 1024,
        slots: 2,
        id: 0,
        address: 1 << 20,
        has_unit_flag: false,
    };
    let mut kernel = Kernel::on(24);
    for _ in 0..rounds {
        kernel.compute("TADD", &[data, data]);
        kernel.0.read(&Event::SyncAll);
        let slot = Transfer {
            fifo,
            tile: None,
            is_split: false,
        };
        kernel.0.read(&Event::Pop(slot));
        kernel.0.read(&Event::Free(slot));
    }
    assert!(kernel.0.program().steps.len() < 2 * MAX_STEPS + 4);
    let timing = kernel.alone();
    let sums = rounds as f64 * 2.0 * 256.0 / 1.85;
    let all = sums + rounds as f64 * 1040.0;
    assert_near(timing.end, all, all / 100.0);
    let drawn = timing.spans.iter().map(|it| it.end - it.start);
    assert_near(drawn.sum(), sums, sums / 100.0);
    assert!(timing.totals.guessed[OVERFLOW] > 0.7 * all);
}

#[test]
fn a_kernel_that_computes_in_plain_code_is_not_taken_for_modelled() {
    let marked = |sections: &[(Pipe, Option<Amount>)]| {
        let mut recorder = Kernel::on(24).0;
        for &(pipe, amount) in sections {
            recorder.enter(pipe, amount);
            recorder.leave();
        }
        recorder
    };
    let load = (Mte2, Some(Amount::Bytes(64)));
    let sum = (Vector, Some(Amount::Operations(16)));
    let brief = Duration::from_micros(5);
    assert!(marked(&[load, sum]).is_whole(brief));
    assert!(!marked(&[load, sum]).is_whole(Duration::from_millis(50)));
    assert!(!marked(&[]).is_whole(brief));
    assert!(!marked(&[load]).is_whole(brief));
    assert!(!marked(&[load, sum, (Vector, None)]).is_whole(brief));
}
