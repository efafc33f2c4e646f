//! The checker: against a model on kernels with planted faults, and rule by rule.

mod kernels;
mod model;
mod rules;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use simpler_abi::{CoreKind, DataType};
use simpler_tile::check::{Call, Checker, Core, Depth, Fault, Halt, Observer, Problem};
use simpler_tile::{
    Buffer, Event, Footprint, Global, GlobalAccess, GlobalLayout, Instruction, Operand, Scalar,
    Settings, Tile, Use,
};

use kernels::{Kernel, Rows, Step};
use model::Verdict;

const TENSOR_BYTES: u64 = 4096;

/// The address of one of three tensors.
fn tensor(which: u64) -> u64 {
    (1 << 40) + 2 * TENSOR_BYTES * which
}

fn is_in_a_tensor(address: u64) -> bool {
    (0..3).any(|it| (tensor(it)..tensor(it) + TENSOR_BYTES).contains(&address))
}

/// A plain tile, whose buffer has as much memory as an a2a3's.
fn tile(buffer: Buffer, data_type: DataType, rows: u32, cols: u32, offset: u64) -> Tile {
    let kib = match buffer {
        Buffer::Ub => 192,
        Buffer::L1 => 512,
        Buffer::L0C => 128,
        _ => 64,
    };
    let tile = Tile {
        buffer_bytes: kib * 1024,
        ..Tile::plain(buffer, data_type, rows, cols)
    };
    moved(tile, offset)
}

fn moved(tile: Tile, offset: u64) -> Tile {
    Tile {
        address: ((1 + tile.buffer as u64) << 32) + offset,
        offset,
        ..tile
    }
}

fn number(value: u32) -> Operand {
    Operand::Scalar(Scalar {
        bits: value.into(),
        element: DataType::Uint32.into(),
    })
}

fn view(rows: Rows, like: &Tile) -> Operand {
    Operand::Global(Global {
        address: rows.address,
        shape: [1, 1, 1, like.valid_rows.into(), like.valid_cols.into()],
        strides: [0, 0, 0, rows.pitch.cast_signed(), 1],
        element: like.element,
        layout: GlobalLayout::Nd,
    })
}

#[derive(Default)]
struct Notes {
    faults: RefCell<Vec<Fault>>,
    transfers: RefCell<Vec<(Use, Footprint)>>,
    /// By address.
    indices: BTreeMap<u64, u64>,
    waives: bool,
}

impl Observer for Notes {
    fn allows(&self, access: &GlobalAccess<'_>) -> bool {
        (self.transfers.borrow_mut()).push((access.kind, access.footprint));
        access.footprint.runs().flatten().all(is_in_a_tensor)
    }

    fn report(&self, fault: &Fault) -> bool {
        self.faults.borrow_mut().push(*fault);
        !self.waives && !fault.is_advice()
    }

    fn read(&self, address: u64, _bytes: u8) -> u64 {
        self.indices[&address]
    }
}

/// One call of a kernel. An event's site is its index.
struct Run {
    checker: Checker,
    notes: Notes,
    site: usize,
    settings: Settings,
}

impl Run {
    fn new(kind: CoreKind, is_a5: bool, depth: Depth) -> Self {
        let lane = 0;
        let mut run = Self {
            checker: Checker::new(Core { kind, lane, is_a5 }, depth),
            notes: Notes::default(),
            site: 0,
            settings: Settings::default(),
        };
        run.send_buffers();
        run
    }

    fn send_buffers(&mut self) {
        let buffer = [Operand::Tile(tile(Buffer::Ub, DataType::Uint8, 1, 1, 0))];
        self.event(Event::Buffers(&buffer)).unwrap();
        self.site = 0;
    }

    fn event(&mut self, event: Event<'_>) -> Result<(), Halt> {
        self.site += 1;
        self.checker.read(&event, self.site - 1, &self.notes)
    }

    fn instruction(&mut self, name: &str, operands: &[Operand]) -> Result<(), Halt> {
        self.event(Event::Instruction(Instruction {
            name,
            operands,
            settings: self.settings,
        }))
    }

    fn scalar(&mut self, address: u64, is_write: bool) -> Result<(), Halt> {
        self.site += 1;
        let range = address..address + 4;
        (self
            .checker
            .scalar(range, is_write, self.site - 1, &self.notes))
        .map(drop)
    }

    fn step(&mut self, step: &Step) -> Result<(), Halt> {
        use Operand::Tile as T;

        match *step {
            Step::Load(to, from) => self.instruction("TLOAD", &[T(to), view(from, &to)]),
            Step::Store(to, from) => self.instruction("TSTORE", &[view(to, &from), T(from)]),
            Step::Fill(to) => self.instruction("TEXPANDS", &[T(to), number(0)]),
            Step::Add(to, a, b) => self.instruction("TADD", &[T(to), T(a), T(b)]),
            Step::SumRows(to, from) => self.instruction("TROWSUM", &[T(to), T(from)]),
            Step::Extract(to, from, col) => {
                self.instruction("TEXTRACT", &[T(to), T(from), number(0), number(col)])
            }
            Step::Multiply(to, None, a, b) => self.instruction("TMATMUL", &[T(to), T(a), T(b)]),
            Step::Multiply(to, Some(before), a, b) => {
                self.instruction("TMATMUL_ACC", &[T(to), T(before), T(a), T(b)])
            }
            Step::Get(from) => self.scalar(from.address, false),
            Step::Put(to) => self.scalar(to.address, true),
            Step::Set(flag) => self.event(Event::SetFlag(flag)),
            Step::Wait(flag) => self.event(Event::WaitFlag(flag)),
            Step::Barrier(pipe) => self.event(Event::Barrier(pipe)),
        }
    }

    fn steps(&mut self, steps: &[Step]) -> Result<(), Halt> {
        steps.iter().try_for_each(|step| self.step(step))
    }

    /// Runs `kernel` on the checker that the kernels before it have used.
    fn verdict(&mut self, kernel: &Kernel, depth: Depth) -> (Verdict, Vec<Fault>) {
        let core = Core {
            kind: kernel.kind,
            lane: 0,
            is_a5: false,
        };
        self.checker.restart(core, depth);
        self.send_buffers();
        let result = (self.steps(&kernel.steps)).and_then(|()| self.checker.finish(&self.notes));
        let faults = self.notes.faults.take();
        let mut verdict = Verdict::default();
        match result {
            Err(Halt::NeverSet(_)) => verdict.hangs = true,
            Err(_) => verdict.refused = Some(self.site - 1),
            Ok(()) => faults.iter().for_each(|fault| {
                let site = fault.actor.site;
                match fault.problem {
                    Problem::Race { .. } => verdict.races.insert((site, fault.other.unwrap().site)),
                    Problem::Unwritten { .. } => verdict.unwritten.insert(site),
                    Problem::InFlight { .. } => verdict.in_flight.insert(site),
                    _ => panic!("{fault:?} did not stop the kernel"),
                };
            }),
        }
        (verdict, faults)
    }
}

/// The checker names one of several steps that have the same fault.
fn is_sample<T: Ord>(found: &BTreeSet<T>, all: &BTreeSet<T>) -> bool {
    found.is_subset(all) && found.is_empty() == all.is_empty()
}

/// Does what a race's finding says, and asks the model whether those two steps still race.
fn is_mended_by_its_fix(kernel: &Kernel, fault: &Fault) -> bool {
    let Problem::Race { fix, .. } = fault.problem else {
        return true;
    };
    let (later, earlier) = (fault.actor.site, fault.other.unwrap().site);
    let (after, before) = match fix {
        Call::Flag(flag) => (Step::Set(flag), Step::Wait(flag)),
        Call::Barrier(pipe) => (Step::Barrier(Some(pipe)), Step::Barrier(Some(pipe))),
    };
    let mut steps = kernel.steps.clone();
    steps.insert(later, before);
    steps.insert(earlier + 1, after);
    let verdict = model::judge(&steps);
    !verdict.hangs && !verdict.races.contains(&(later + 2, earlier))
}

#[test]
fn every_planted_fault_is_found_at_its_site_and_no_correct_kernel_has_one() {
    let mut run = Run::new(CoreKind::Aiv, false, Depth::All);
    let mut counts = BTreeMap::new();
    for seed in 0..800 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut kernel = Kernel::correct(&mut random);
        if seed % 4 == 0 {
            assert_eq!(model::judge(&kernel.steps), Verdict::default(), "{seed}");
        }
        assert_eq!(
            run.verdict(&kernel, Depth::All).0,
            Verdict::default(),
            "{seed}"
        );

        kernel.plant(&mut random);
        let expected = model::judge(&kernel.steps);
        let (found, faults) = run.verdict(&kernel, Depth::All);
        let later = |it: &Verdict| BTreeSet::from_iter(it.races.iter().map(|race| race.0));
        assert!(
            (found.refused, found.hangs) == (expected.refused, expected.hangs)
                && later(&found) == later(&expected)
                && is_sample(&found.races, &expected.races)
                && is_sample(&found.unwritten, &expected.unwritten)
                && is_sample(&found.in_flight, &expected.in_flight),
            "seed {seed}: the checker has {found:?}, and the model {expected:?}"
        );
        if let Some(fault) = faults.first().filter(|_| !found.races.is_empty()) {
            assert!(is_mended_by_its_fix(&kernel, fault), "{seed}: {fault:?}");
        }

        // The default checks find the same races, but for the scalar pipe's and the advice.
        kernel
            .steps
            .retain(|it| !matches!(it, Step::Get(_) | Step::Put(_)));
        let (_, all) = run.verdict(&kernel, Depth::All);
        let is_default = |it: &Fault| matches!(it.problem, Problem::Race { .. }) && !it.is_advice();
        let sites = |faults: Vec<Fault>| {
            let races = faults.into_iter().filter(is_default);
            BTreeSet::from_iter(races.map(|it| (it.actor.site, it.other.map(|it| it.site))))
        };
        assert_eq!(
            sites(run.verdict(&kernel, Depth::Races).1),
            sites(all),
            "{seed}"
        );

        for (name, has) in [
            ("refused", expected.refused.is_some()),
            ("hangs", expected.hangs),
            ("races", !expected.races.is_empty()),
            ("unwritten", !expected.unwritten.is_empty()),
            ("in flight", !expected.in_flight.is_empty()),
            ("harmless", expected == Verdict::default()),
        ] {
            *counts.entry(name).or_insert(0) += u32::from(has);
        }
    }
    println!("{counts:?}");
    assert!(counts.values().all(|&count| count >= 10), "{counts:?}");
}
