use std::collections::BTreeSet;

use fastrand::Rng;
use simpler_abi::{DataType, DeviceAddr, TaskId};
use simpler_capture::CaptureDir;
use simpler_capture::deps::{Access, Arg, Buffer, Deps, Edge, EdgeSource, Task, View};

use super::*;
use crate::model::groups::Groups;
use crate::model::reach::tests::search;

const HEAP: u64 = 1 << 20;
const OUTSIDE: u64 = 4096;

/// An argument, with the truth about it.
#[derive(Clone, Debug)]
struct Touch {
    kind: Access,
    creator: Option<usize>,
    base: u64,
    dtype: &'static str,
    offset: u32,
    shape: Vec<u32>,
    strides: Vec<u32>,
}

impl Touch {
    fn of(kind: Access, creator: Option<usize>, base: u64) -> Self {
        Self {
            kind,
            creator,
            base,
            dtype: "UINT8",
            offset: 0,
            shape: vec![8],
            strides: vec![1],
        }
    }

    /// Each of its bytes, element by element.
    fn bytes(&self) -> BTreeSet<u64> {
        let mut elements = vec![self.offset];
        for (&extent, &stride) in self.shape.iter().zip(&self.strides) {
            let along = |first: u32| (0..extent).map(move |step| first + step * stride);
            elements = elements.into_iter().flat_map(along).collect();
        }
        let size = DataType::from_name(self.dtype).unwrap().size() as u64;
        let bytes = |element: u32| (0..size).map(move |byte| u64::from(element) * size + byte);
        elements
            .into_iter()
            .flat_map(bytes)
            .map(|it| self.base + it)
            .collect()
    }
}

#[derive(Clone, Debug, Default)]
struct Step {
    touches: Vec<Touch>,
    /// Whether it has fresh outputs.
    creates: bool,
    is_manual: bool,
    is_dummy: bool,
}

/// Task `n` is step `n`, in ring 1.
#[derive(Clone, Debug, Default)]
struct Program {
    steps: Vec<Step>,
    /// The explicit edges.
    edges: BTreeSet<(usize, usize)>,
}

type Pairs = BTreeSet<(usize, usize)>;

impl Program {
    /// Strided views of mixed types, of aliased outside buffers and of heap slots that are recycled.
    fn random(random: &mut Rng) -> Self {
        let mut steps = Vec::new();
        let mut slots = [None; 2];
        for task in 0..random.usize(2..30) {
            let mut step = Step {
                is_manual: random.u8(..4) == 0,
                ..Step::default()
            };
            for _ in 0..random.u8(..4) {
                let slot = random.usize(..2);
                let creator = slots[slot].filter(|_| random.bool());
                let kinds = [
                    Access::Input,
                    Access::Input,
                    Access::InOut,
                    Access::OutputExisting,
                ];
                let rank = random.usize(1..3);
                step.touches.push(Touch {
                    kind: random.choice(kinds).unwrap(),
                    creator,
                    base: match creator {
                        Some(_) => HEAP + 2048 * slot as u64 + 1024 * random.u64(..2),
                        None => OUTSIDE + 8 * random.u64(..3),
                    },
                    dtype: random.choice(["UINT8", "FLOAT16", "FLOAT32"]).unwrap(),
                    offset: random.u32(..12),
                    shape: (0..rank).map(|_| random.u32(..5)).collect(),
                    strides: (0..rank).map(|_| random.u32(1..7)).collect(),
                });
            }
            let slot = random.usize(..2);
            let is_used = |it: &Touch| it.creator.is_some() && it.creator == slots[slot];
            step.creates = random.u8(..3) == 0 && !step.touches.iter().any(is_used);
            slots[slot] = step.creates.then_some(task).or(slots[slot]);
            steps.push(step);
        }
        let count = steps.len();
        let density = random.u8(..8);
        let pairs = (0..count).flat_map(|to| (0..to).map(move |from| (from, to)));
        let edges = pairs.filter(|_| random.u8(..32) < density).collect();
        Self { steps, edges }
    }

    /// The pairs that must be ordered, by comparing every byte of every two arguments.
    fn conflicts(&self) -> Pairs {
        let touches = self.steps.iter().enumerate();
        let touches = touches
            .flat_map(|(task, step)| step.touches.iter().map(move |it| (task, it, it.bytes())));
        let touches = Vec::from_iter(touches);
        let mut found = Pairs::new();
        for (to, later, bytes) in &touches {
            found.extend(
                later
                    .creator
                    .filter(|_| !bytes.is_empty())
                    .map(|from| (from, *to)),
            );
            for (from, earlier, others) in touches.iter().take_while(|it| it.0 < *to) {
                let writes = [earlier.kind, later.kind] != [Access::Input; 2];
                if writes && earlier.creator == later.creator && !bytes.is_disjoint(others) {
                    found.insert((*from, *to));
                }
            }
        }
        found
    }

    /// Those of `pairs` that no path joins.
    fn unordered(&self, pairs: &Pairs) -> Pairs {
        let automatic = self.steps.iter().enumerate().filter(|it| !it.1.is_manual);
        let created = automatic.flat_map(|(to, step)| {
            step.touches
                .iter()
                .filter_map(move |it| Some((it.creator?, to)))
        });
        let count = self.steps.len();
        let consumers = Groups::new(count, created.chain(self.edges.clone()).collect());
        let reached = Vec::from_iter((0..count).map(|from| search(&consumers, count, from, 1)));
        pairs
            .iter()
            .copied()
            .filter(|&(from, to)| !reached[from][to])
            .collect()
    }

    /// The graph as we write it, or as `hw-native-sys/simpler` does.
    fn deps(&self, is_ours: bool) -> Deps {
        let mut deps = Deps::default();
        let id = |task: usize| TaskId::new(1, task as u32);
        deps.lost_records = is_ours.then_some(0);
        for (task, step) in self.steps.iter().enumerate() {
            let mut producers =
                Vec::from_iter(self.edges.iter().filter(|it| it.1 == task).map(|it| it.0));
            let edge = |from, source| Edge {
                pred: id(from),
                succ: id(task),
                source,
            };
            producers
                .iter()
                .for_each(|&from| deps.push_edge(edge(from, EdgeSource::Explicit)));
            let mut args = Vec::new();
            for (index, touch) in (0..).zip(&step.touches) {
                let addr = DeviceAddr(touch.base);
                let dtype = DataType::from_name(touch.dtype);
                let tensor_id = deps.add_buffer(Buffer {
                    addr,
                    version: 0,
                    dtype,
                    numel: 64,
                    label: None,
                });
                let (shape, start_offset, strides) =
                    (&touch.shape, touch.offset.into(), &touch.strides);
                let consumer = deps.add_view(View {
                    tensor_id,
                    dtype,
                    shape,
                    start_offset,
                    strides,
                });
                let is_named =
                    |from: &usize| !step.is_manual && (is_ours || !producers.contains(from));
                if let Some(from) = touch.creator.filter(is_named) {
                    deps.push_edge(edge(
                        from,
                        EdgeSource::Creator {
                            arg: index,
                            consumer,
                        },
                    ));
                    producers.push(from);
                }
                let creator = touch
                    .creator
                    .filter(|_| is_ours && step.is_manual)
                    .map_or(TaskId::NONE, id);
                args.push(Arg {
                    index,
                    kind: touch.kind,
                    view: Some(consumer),
                    creator,
                    label: None,
                });
            }
            let index = args.len() as u32;
            let kind = Access::Output;
            args.extend(step.creates.then_some(Arg {
                index,
                kind,
                view: None,
                creator: TaskId::NONE,
                label: None,
            }));
            let task = Task {
                id: id(task),
                manual_scope: step.is_manual,
                early_dispatch: false,
                kernels: [(!step.is_dummy).then_some(0), None, None],
                block_num: 1,
                label: None,
                site: None,
                sync_start: false,
            };
            deps.push_task(task, args);
        }
        deps
    }

    fn report(&self, is_ours: bool) -> Report {
        judge(&self.deps(is_ours)).unwrap()
    }

    /// Unordered tasks with one argument each.
    fn of(touches: impl IntoIterator<Item = Touch>) -> Self {
        let step = |touch| Step {
            touches: vec![touch],
            ..Step::default()
        };
        Self {
            steps: touches.into_iter().map(step).collect(),
            edges: Pairs::new(),
        }
    }
}

fn judge(deps: &Deps) -> Result<Report, Error> {
    let (mut profile, _) = Profile::open(CaptureDir::at("nowhere"), Default::default());
    profile.deps = Some(deps.clone());
    find(&profile)
}

fn fixes(report: &Report) -> Pairs {
    let ends = report
        .hazards
        .iter()
        .map(|it| [it.fix.pred, it.fix.succ].map(|id| id.local() as usize));
    ends.map(Into::into).collect()
}

/// Each as its task and the reason.
fn doubts(report: &Report) -> Vec<(usize, Doubt)> {
    let doubts = report.unjudged.iter();
    doubts
        .map(|it| (it.argument.task.local() as usize, it.reason))
        .collect()
}

#[test]
fn random_graphs_agree_with_a_comparison_of_every_byte() {
    let mut found = 0;
    for seed in 0..500 {
        let mut program = Program::random(&mut Rng::with_seed(seed));
        let (report, expected) = (
            program.report(true),
            program.unordered(&program.conflicts()),
        );
        assert_eq!(fixes(&report), expected, "seed {seed}");
        assert!(report.complete && report.unjudged.is_empty(), "seed {seed}");
        found += report.count();
        program.edges.extend(expected);
        assert_eq!(program.report(true).count(), 0, "seed {seed}");
    }
    assert!(found > 3000, "{found}");
}

#[test]
fn every_planted_race_is_found() {
    let mut planted = 0;
    for seed in 0..100 {
        let mut program = Program::random(&mut Rng::with_seed(seed));
        program.edges = program.conflicts();
        assert_eq!(program.report(true).count(), 0, "seed {seed}");
        for race in program.conflicts() {
            program.edges.remove(&race);
            let is_race = !program.unordered(&[race].into()).is_empty();
            if is_race {
                assert_eq!(fixes(&program.report(true)), [race].into(), "seed {seed}");
                planted += 1;
            }
            program.edges.insert(race);
        }
    }
    assert!(planted > 500, "{planted}");
}

#[test]
fn where_creators_are_left_out_no_hazard_is_invented_and_none_goes_unmentioned() {
    let (mut found, mut all) = (0, 0);
    for seed in 0..500 {
        let program = Program::random(&mut Rng::with_seed(seed));
        let (report, expected) = (
            program.report(false),
            program.unordered(&program.conflicts()),
        );
        let (fixes, doubts) = (fixes(&report), doubts(&report));
        assert!(fixes.is_subset(&expected), "seed {seed}");
        for (_, later) in expected.difference(&fixes) {
            assert!(
                doubts.contains(&(*later, Doubt::UnknownCreator)),
                "seed {seed}"
            );
        }
        (found, all) = (found + fixes.len(), all + expected.len());
    }
    assert!(found > all * 3 / 4, "{found} of {all}");
}

#[test]
fn recycled_memory_is_no_hazard() {
    let creator = Step {
        creates: true,
        ..Step::default()
    };
    for (second_creator, expected) in [(2, Pairs::new()), (0, [(1, 3)].into())] {
        let mut program =
            Program::of([0, second_creator].map(|it| Touch::of(Access::InOut, Some(it), HEAP)));
        program.steps.insert(0, creator.clone());
        program.steps.insert(2, creator.clone());
        for is_ours in [true, false] {
            let report = program.report(is_ours);
            assert_eq!(
                (fixes(&report), doubts(&report)),
                (expected.clone(), vec![])
            );
        }
    }
}

#[test]
fn an_argument_is_in_doubt_only_where_that_matters() {
    let plain = |kind| Touch::of(kind, None, OUTSIDE);
    let sparse = Touch {
        shape: vec![10_001],
        strides: vec![2],
        ..plain(Access::Input)
    };
    for (touch, is_dummy, doubt) in [
        (plain(Access::NoDep), false, Doubt::NoDep),
        (sparse, false, Doubt::UnknownBytes),
        (plain(Access::Input), true, Doubt::NoKernel),
    ] {
        let mut program = Program::of([plain(Access::InOut), touch]);
        program.steps[1].is_dummy = is_dummy;
        let report = program.report(false);
        assert_eq!((report.count(), doubts(&report)), (0, vec![(1, doubt)]));
        assert_eq!(program.report(true).unjudged.is_empty(), is_dummy);
        program.edges.insert((0, 1));
        assert_eq!(doubts(&program.report(false)), []);
    }
    for lost in [
        Touch {
            dtype: "UNKNOWN",
            ..plain(Access::Input)
        },
        Touch::of(Access::Input, None, u64::MAX),
    ] {
        assert_eq!(
            doubts(&Program::of([lost]).report(true)),
            [(0, Doubt::UnknownBytes)]
        );
    }
}

#[test]
fn a_crowd_of_writers_is_paired_only_with_its_neighbours() {
    let writers = |count| {
        Program::of(vec![
            Touch::of(Access::OutputExisting, None, OUTSIDE);
            count
        ])
    };
    let [few, many] = [10, 1000].map(|count| writers(count).report(true));
    assert_eq!((few.count(), few.complete), (45, true));
    assert_eq!(fixes(&many), (1..1000).map(|it| (it - 1, it)).collect());
    assert!(!many.complete && many.to_string().contains("At least 999 hazards"));
}

#[test]
fn views_that_overlap_without_bound_are_refused() {
    let prefix = |length| Touch {
        shape: vec![length],
        ..Touch::of(Access::InOut, None, OUTSIDE)
    };
    let error = judge(&Program::of((1..7000).map(prefix)).deps(true)).unwrap_err();
    assert!(
        error
            .to_string()
            .contains("overlap in over 20000000 places"),
        "{error}"
    );
}
