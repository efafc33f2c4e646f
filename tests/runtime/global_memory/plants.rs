//! Plants one change in a correct program, and compares the findings with a model that lists every
//! access of every element.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use simpler::findings::Kind;

use super::lines;
use super::script::{Action, As, COLS, Do, FIRST_NEW, INPUT, OUTPUT, Rig, Task, Tensor, task};

const PLANTS: u64 = 400;

/// Tasks in a manual scope. Each fills a tile of its own with a block for each row, reads that back,
/// and reads a row of the input and of some earlier tiles.
fn correct(random: &mut Rng) -> Vec<Task> {
    let mut tasks: Vec<Task> = Vec::new();
    let mut buffers = FIRST_NEW..;
    for index in 0..random.u32(2..8) {
        let shape = [random.u32(1..4), 16 * random.u32(1..3)];
        let own = match random.bool() {
            true => As::New.part(buffers.next().unwrap(), [0, 0], shape),
            false => As::Existing.part(OUTPUT, [index / 2 * 3, index % 2 * 32], shape),
        };
        let mut tensors = vec![own, As::Input.part(INPUT, [random.u32(..9), 5], [2, 20])];
        let after = Vec::from_iter((0..tasks.len()).filter(|_| random.bool()).take(3));
        tensors.extend(after.iter().map(|&it| Tensor {
            access: As::Input,
            ..tasks[it].tensors[0]
        }));
        let rows = |what: Do| what.at(0, 0, shape[1]).shifted(pitch(&own) as u8);
        let mut steps = vec![rows(Do::Store), rows(Do::Reload)];
        for (index, tensor) in tensors.iter().enumerate().skip(1) {
            let first = random.u32(..tensor.shape[0]) * pitch(tensor) + 2;
            steps.push(Do::Load.at(index, first.cast_signed(), tensor.shape[1] - 4));
        }
        steps.push(Do::Restore.at(0, 1, 3).shifted(pitch(&own) as u8));
        tasks.push(Task {
            blocks: shape[0],
            after,
            ..task(&tensors, &steps)
        });
    }
    tasks
}

fn pitch(tensor: &Tensor) -> u32 {
    if tensor.buffer < FIRST_NEW {
        COLS
    } else {
        tensor.shape[1]
    }
}

/// Not every change makes a fault.
fn plant(tasks: &mut [Task], random: &mut Rng) {
    let task = &mut tasks[random.usize(..tasks.len())];
    let last = task.steps.len() - 1;
    match random.u8(..11) {
        0..3 => task.steps[random.usize(..last)].first += random.i32(-5..6),
        3 => _ = task.steps.remove(0),
        4 => task.steps[0].count -= random.u32(1..4),
        5 | 6 if !task.after.is_empty() => _ = task.after.remove(random.usize(..task.after.len())),
        7 => _ = task.steps.pop(),
        8 => task.steps[last - 1].tensor = 1,
        9 => {
            _ = task
                .steps
                .splice(..last, [Do::Store.at(0, 0, 3).shifted(4)])
        }
        _ => task.steps[last - 1].shift = [0, 3, 4][random.usize(..3)],
    }
}

#[derive(Clone, Copy)]
struct Touch {
    task: usize,
    block: u32,
    step: usize,
    line: u32,
    is_store: bool,
}

type Faults = BTreeSet<(&'static str, Vec<u32>)>;

fn elements(tensor: &Tensor) -> BTreeSet<i64> {
    let rows = tensor.origin[0]..tensor.origin[0] + tensor.shape[0];
    let starts = rows.map(|row| row * pitch(tensor) + tensor.origin[1]);
    (starts.flat_map(|it| it..it + tensor.shape[1]))
        .map(i64::from)
        .collect()
}

/// Who touches each element of each buffer, and the touches that miss their views.
fn touches(tasks: &[Task], faults: &mut Faults) -> BTreeMap<(usize, i64), Vec<Touch>> {
    let mut touches = BTreeMap::<_, Vec<_>>::new();
    for (index, task) in tasks.iter().enumerate() {
        let views = Vec::from_iter(task.tensors.iter().map(|it| (it, elements(it))));
        let writes_back = task.steps.iter().any(|it| it.what == Do::WriteBack);
        for (number, step) in task.steps.iter().enumerate() {
            let tensor = &task.tensors[step.tensor];
            let is_store = matches!(step.what, Do::Store | Do::Restore);
            let line = step.what.line();
            if is_store && !writes_back {
                faults.insert((Kind::MissingWriteBack.name(), vec![line]));
            }
            for (block, offset) in
                (0..task.blocks).flat_map(|b| (0..step.count).map(move |it| (b, it)))
            {
                let element = views[step.tensor].1.first().unwrap()
                    + i64::from(step.first)
                    + i64::from(block * u32::from(step.shift) + offset);
                let holders = views
                    .iter()
                    .filter(|it| it.0.buffer == tensor.buffer && it.1.contains(&element));
                match holders.map(|it| it.0.access != As::Input).max() {
                    None => _ = faults.insert((Kind::OutOfBounds.name(), vec![line])),
                    Some(false) if is_store => {
                        _ = faults.insert((Kind::StoreToInput.name(), vec![line]))
                    }
                    Some(_) => {}
                }
                touches
                    .entry((tensor.buffer, element))
                    .or_default()
                    .push(Touch {
                        task: index,
                        block,
                        step: number,
                        line,
                        is_store,
                    });
            }
        }
    }
    touches
}

fn model(tasks: &[Task]) -> Faults {
    let mut ancestors: Vec<u32> = Vec::new();
    for task in tasks {
        ancestors.push((task.after.iter()).fold(0, |all, &it| all | ancestors[it] | 1 << it));
    }
    let is_before = |a: &Touch, b: &Touch| {
        ancestors[b.task] >> a.task & 1 == 1
            || (a.task, a.block) == (b.task, b.block) && a.step <= b.step
    };
    let mut faults = Faults::new();
    let touches = touches(tasks, &mut faults);
    for (&(buffer, element), own) in &touches {
        let line = (buffer, element / 16 * 16)..(buffer, element / 16 * 16 + 16);
        for a in own {
            if !a.is_store && buffer != INPUT && !own.iter().any(|b| b.is_store && is_before(b, a))
            {
                faults.insert((Kind::UninitializedRead.name(), vec![a.line]));
            }
            for (place, others) in touches.range(line.clone()) {
                for b in others
                    .iter()
                    .filter(|b| !is_before(a, b) && !is_before(b, a))
                {
                    let pair = vec![a.line.min(b.line), a.line.max(b.line)];
                    let race = if a.task == b.task {
                        Kind::BlockRace
                    } else {
                        Kind::TaskRace
                    };
                    if place.1 == element && (a.is_store || b.is_store) {
                        faults.insert((race.name(), pair));
                    } else if a.is_store && b.is_store {
                        faults.insert((Kind::SharedCacheLine.name(), pair));
                    }
                }
            }
        }
    }
    faults
}

#[test]
fn every_planted_fault_is_found_at_its_line_and_nothing_else_is() {
    // A finding of an earlier kind can hide one of a later kind.
    let ranks: [&[Kind]; 4] = [
        &[Kind::OutOfBounds, Kind::StoreToInput],
        &[Kind::BlockRace, Kind::TaskRace],
        &[Kind::UninitializedRead, Kind::SharedCacheLine],
        &[Kind::MissingWriteBack],
    ];
    let rigs = Rig::all(true);
    let mut counts = BTreeMap::<&str, u32>::new();
    for (seed, rig) in (0..PLANTS).zip(rigs.iter().cycle()) {
        let mut random = Rng::with_seed(seed);
        let mut tasks = correct(&mut random);
        assert_eq!(model(&tasks), Faults::new());
        plant(&mut tasks, &mut random);
        let expected = model(&tasks);
        let mut actions = vec![Action::BeginManualScope];
        actions.extend(tasks.into_iter().map(Action::Submit));
        actions.push(Action::EndScope);
        let findings = rig.run(&actions);
        let found = Faults::from_iter(findings.iter().map(|it| (it.kind.name(), lines(it))));
        let of = |faults: &Faults, kinds: &[Kind]| {
            let own = faults
                .iter()
                .filter(|it| kinds.iter().any(|kind| kind.name() == it.0));
            Faults::from_iter(own.cloned())
        };
        let context = format!("seed {seed}: found {found:?}, expected {expected:?}");
        let Some(rank) = ranks.iter().position(|it| !of(&expected, it).is_empty()) else {
            assert_eq!(found, expected, "{context}");
            *counts.entry("none").or_default() += 1;
            continue;
        };
        // A kernel is stopped at its first stray store, and only the latest store to a line is kept.
        let first = of(&found, ranks[rank]);
        assert!(!first.is_empty() && first.is_subset(&expected), "{context}");
        assert!(rank == 0 || found.is_subset(&expected), "{context}");
        let unwritten = [Kind::UninitializedRead];
        assert!(
            rank < 2 || of(&found, &unwritten) == of(&expected, &unwritten),
            "{context}"
        );
        *counts.entry(first.first().unwrap().0).or_default() += 1;
    }
    assert!(
        counts.len() == 8 && counts.values().all(|&it| it >= 10),
        "{counts:?}"
    );
}
