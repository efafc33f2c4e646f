use alloc::collections::BTreeMap;
use alloc::vec;

use proptest::prelude::*;
use simpler_abi::Access::{InOut, Input, NoDep, OutputExisting};
use simpler_abi::DataType;

use super::*;
use crate::tensor::tests::{any_view, buffer, seeded};
use crate::{Tensor, descriptor_of};

const JOIN_RING: usize = 1;

/// A map, with the graph that it has given so far.
#[derive(Default)]
struct Graph {
    map: TensorMap,
    is_loose: bool,
    /// How many tasks may be unfinished, if any finish.
    lag: Option<u32>,
    tasks: u32,
    producers: BTreeMap<TaskId, Vec<TaskId>>,
}

impl Graph {
    fn joining(credit: u64) -> Self {
        let mut map = TensorMap::with_joins(JOIN_RING, u32::MAX);
        map.joins.credit = credit;
        Self {
            map,
            ..Self::default()
        }
    }

    fn retired(&self) -> u32 {
        self.lag.map_or(0, |lag| self.tasks.saturating_sub(lag))
    }

    fn submit(&mut self, is_manual: bool, args: &[(Access, Tensor<'_>)]) -> Vec<u32> {
        let retired = Retired([self.retired(), 0, 0, 0]);
        let mut producers = Vec::new();
        for (access, view) in args {
            let rule = Rule::new(*access, is_manual, self.is_loose);
            let found = (self.map).track(rule, descriptor_of(view), |it| retired.includes(it));
            producers.extend(found.unwrap().iter().map(|it| it.task));
        }
        for join in self.map.joins() {
            self.producers.insert(join.task, join.members.to_vec());
        }
        let task = TaskId::new(0, self.tasks);
        self.map.commit(task);
        self.tasks += 1;
        producers.sort_unstable();
        producers.dedup();
        let locals = producers.iter().map(|it| it.local()).collect();
        self.producers.insert(task, producers);
        locals
    }

    fn add(&mut self, access: Access, view: Tensor<'_>) -> Vec<u32> {
        self.submit(false, &[(access, view)])
    }

    /// The tasks that `task` waits for, with those of a join in its place.
    fn through_joins(&self, task: TaskId, all: &mut Vec<usize>) {
        for &producer in &self.producers[&task] {
            match producer.ring() {
                JOIN_RING => self.through_joins(producer, all),
                _ => all.push(producer.local() as usize),
            }
        }
    }

    fn edges(&self) -> u64 {
        self.producers.values().map(|it| it.len() as u64).sum()
    }
}

#[test]
fn each_access_waits_for_what_its_rule_says() {
    let all = buffer(DataType::Float32, &[64]);
    let [left, right] = [0..32, 32..64].map(|part| all.slice(0, part).unwrap());
    // Each step's producers in program order, and in the loose order.
    let steps: [(_, _, &[u32], &[u32]); 10] = [
        (OutputExisting, left, &[], &[]),
        (OutputExisting, left, &[0], &[]),
        (InOut, right, &[], &[]),
        (Input, all, &[1, 2], &[0, 1, 2]),
        (Input, all, &[1, 2], &[0, 1, 2]),
        (NoDep, all, &[], &[]),
        (InOut, left, &[1, 3, 4], &[0, 1]),
        (Input, all, &[2, 6], &[2, 6]),
        (Input, all.slice(0, 9..9).unwrap(), &[], &[]),
        (OutputExisting, left, &[6, 7], &[]),
    ];
    let mut strict = Graph::default();
    let mut loose = Graph {
        is_loose: true,
        ..Graph::default()
    };
    for (task, (access, view, in_order, loosely)) in steps.into_iter().enumerate() {
        assert_eq!(strict.add(access, view), in_order, "task {task}");
        assert_eq!(loose.add(access, view), loosely, "task {task}");
    }
}

#[test]
fn a_manual_scope_waits_for_nothing_and_is_waited_for() {
    let all = buffer(DataType::Float32, &[64]);
    let mut graph = Graph::default();
    graph.add(InOut, all);
    for access in [InOut, InOut, Input] {
        assert_eq!(graph.submit(true, &[(access, all)]), []);
    }
    assert_eq!(graph.add(Input, all), [0, 1, 2]);
    assert_eq!(graph.add(InOut, all), [0, 1, 2, 3, 4]);
}

#[test]
fn finished_tasks_do_not_make_the_tables_grow() {
    let all = buffer(DataType::Uint8, &[20_001, 64]);
    let mut graph = Graph {
        lag: Some(20),
        ..Graph::default()
    };
    let weights = all.index(20_000).unwrap();
    for row in 0..20_000 {
        let args = [(InOut, all.index(row).unwrap()), (Input, weights)];
        assert_eq!(graph.submit(false, &args), []);
    }
    let forest = &graph.map.forest;
    assert!(forest.nodes.len() <= 128 && forest.uses.entries.len() <= 1024);
}

/// Submits about `n` steps of a pattern on an `n` by `n` matrix.
type Pattern = fn(&mut Graph, Tensor<'static>, usize);

fn part(x: Tensor<'static>, rows: Range<usize>, columns: Range<usize>) -> Tensor<'static> {
    x.slice(0, rows).unwrap().slice(1, columns).unwrap()
}

fn cache(graph: &mut Graph, x: Tensor<'static>, n: usize) {
    for i in 0..n {
        graph.add(InOut, part(x, i..i + 1, 0..n));
        graph.add(Input, part(x, 0..i + 1, 0..n));
    }
}

/// A cache of shape `[batch, 2, n, 1]`, of which each step writes a row and reads those so far: of one
/// head or of both.
fn heads(graph: &mut Graph, n: usize, batch: usize, writes_one: bool, reads_one: bool) {
    let cache = buffer(DataType::Float32, &[batch, 2, n, 1]);
    for i in 0..n {
        let [written, read] = [writes_one, reads_one].map(|is_one| match is_one {
            true => cache.slice(1, i % 2..i % 2 + 1).unwrap(),
            false => cache,
        });
        graph.add(InOut, written.slice(2, i..i + 1).unwrap());
        graph.add(Input, read.slice(2, 0..i + 1).unwrap());
    }
}

const PATTERNS: [(&str, Pattern); 16] = [
    ("a head is written", |graph, _, n| {
        heads(graph, n, 1, true, false)
    }),
    ("a head of a batch is written", |graph, _, n| {
        heads(graph, n, 3, true, false)
    }),
    ("a head of a batch is read", |graph, _, n| {
        heads(graph, n, 3, false, true)
    }),
    ("a head of a batch is written and read", |graph, _, n| {
        heads(graph, n, 3, true, true)
    }),
    ("column tiles", |graph, x, n| {
        (0..n).for_each(|i| _ = graph.add(InOut, part(x, 0..n, i..i + 1)));
    }),
    ("scattered columns, then cells", |graph, x, n| {
        let places = || (0..n).map(|i| i * 7919 % n);
        places().for_each(|i| _ = graph.add(InOut, part(x, 0..n, i..i + 1)));
        places().for_each(|i| _ = graph.add(Input, part(x, i..i + 1, i..i + 1)));
    }),
    ("shrinking rows", |graph, x, n| {
        (0..n).for_each(|i| _ = graph.add(InOut, part(x, i..n, 0..n)));
    }),
    ("an LU factorisation", |graph, x, n| {
        for i in 0..n - 1 {
            let column = part(x, i..n, i..i + 1);
            let row = part(x, i..i + 1, i + 1..n);
            graph.add(InOut, column);
            graph.add(InOut, row);
            let rest = part(x, i + 1..n, i + 1..n);
            graph.submit(false, &[(Input, column), (Input, row), (InOut, rest)]);
        }
    }),
    ("growing rows", |graph, x, n| {
        (0..n).for_each(|i| _ = graph.add(OutputExisting, part(x, 0..i + 1, 0..n)));
    }),
    ("readers, then tiles, then readers", |graph, x, n| {
        (0..n).for_each(|_| _ = graph.add(Input, x));
        (0..n).for_each(|i| _ = graph.add(InOut, part(x, i..i + 1, 0..n)));
        (0..n).for_each(|_| _ = graph.add(Input, x));
    }),
    ("a cache that grows by a row", cache),
    ("a cleared cache, used twice", |graph, x, n| {
        graph.add(OutputExisting, x);
        cache(graph, x, n);
        cache(graph, x, n);
    }),
    ("a cache that grows by a column", |graph, x, n| {
        for i in 0..n {
            graph.add(InOut, part(x, 0..n, i..i + 1));
            graph.add(Input, part(x, 0..n, 0..i + 1));
        }
    }),
    ("a cache that is read whole", |graph, x, n| {
        for i in 0..n {
            graph.add(InOut, part(x, i..i + 1, 0..n));
            graph.add(Input, x);
        }
    }),
    ("rows, then columns", |graph, x, n| {
        (0..n).for_each(|i| _ = graph.add(InOut, part(x, i..i + 1, 0..n)));
        (0..n).for_each(|i| _ = graph.add(InOut, part(x, 0..n, i..i + 1)));
    }),
    ("columns, then rows", |graph, x, n| {
        (0..n).for_each(|i| _ = graph.add(InOut, part(x, 0..n, i..i + 1)));
        (0..n).for_each(|i| _ = graph.add(InOut, part(x, i..i + 1, 0..n)));
    }),
];

/// Comparing every pair would cost about `N / 2` a task.
#[test]
fn no_pattern_costs_a_task_more_than_a_few_paths_of_the_tree() {
    const N: usize = 2000;
    for (name, pattern) in PATTERNS {
        let mut graph = Graph::joining(SPARE_EDGES);
        pattern(&mut graph, buffer(DataType::Float32, &[N, N]), N);
        let tasks = u64::from(graph.tasks);
        let [steps, edges] = [
            graph.map.statistics.walked + graph.map.forest.introductions,
            graph.edges(),
        ]
        .map(|it| it / tasks);
        assert!(
            steps < 150 && edges < 40,
            "{name}: {steps} steps, {edges} edges"
        );
    }
}

#[test]
fn a_small_graph_and_a_single_fan_in_get_no_joins() {
    let x = buffer(DataType::Float32, &[5000, 5000]);
    let mut graph = Graph::joining(SPARE_EDGES);
    cache(&mut graph, x, 30);
    (0..5000).for_each(|i| _ = graph.add(InOut, x.index(i).unwrap()));
    assert_eq!(graph.add(Input, x).len(), 5000);
    assert_eq!(graph.map.joins.free.start, 0);
}

type Step = (bool, Vec<(Access, Tensor<'static>)>);

fn steps(view: impl Strategy<Value = Tensor<'static>>) -> impl Strategy<Value = Vec<Step>> {
    let access = prop::sample::select(vec![Input, Input, Input, InOut, OutputExisting]);
    let args = prop::collection::vec((access, view), 1..3);
    prop::collection::vec((prop::bool::weighted(0.1), args), 0..250)
}

/// Stretches of a vector, mostly short.
fn any_stretch() -> impl Strategy<Value = Tensor<'static>> {
    (0..96usize, 0..10usize).prop_map(|(start, size)| {
        let end = start + [1, 1, 1, 1, 1, 1, 2, 30, 96, 96][size];
        (buffer(DataType::Uint8, &[96]).slice(0, start / (1 + size / 9 * 96)..end.min(96))).unwrap()
    })
}

/// Cells, columns, rows and larger tiles of a matrix.
fn any_tile() -> impl Strategy<Value = Tensor<'static>> {
    let side = || {
        (0..12usize, 0..4usize)
            .prop_map(|(at, it)| [at..at + 1, at..at + 1, 0..at + 1, 0..12][it].clone())
    };
    (side(), side())
        .prop_map(|(rows, columns)| part(buffer(DataType::Uint8, &[12, 12]), rows, columns))
}

/// Checks the graph against comparing every pair of tasks. If `is_exact`, it may order no others.
fn check(mut graph: Graph, steps: &[Step], is_exact: bool) {
    // For each task, those that it follows in the graph, and those that it should.
    let mut follows: Vec<[Vec<bool>; 2]> = Vec::new();
    let is_loose = graph.is_loose;
    let uses = Vec::from_iter(steps.iter().map(|(is_manual, args)| {
        Vec::from_iter(args.iter().filter_map(|(access, view)| {
            let rule = Rule::new(*access, *is_manual, is_loose);
            Some((rule, Region::of(descriptor_of(view))?))
        }))
    }));
    for (task, (is_manual, args)) in steps.iter().enumerate() {
        let retired = graph.retired() as usize;
        graph.submit(*is_manual, args);
        let mut given = Vec::new();
        graph.through_joins(TaskId::new(0, task as u32), &mut given);
        let conflicts = |earlier: &usize| {
            uses[task].iter().any(|(rule, region)| {
                uses[*earlier].iter().any(|(old, other)| {
                    let roles = rule.waits_as.zip(old.recorded_as);
                    roles.is_some_and(|it| it != (Role::Reader, Role::Reader))
                        && crate::region::tests::share_a_byte(region, other)
                })
            })
        };
        let wanted = Vec::from_iter((retired..task).filter(conflicts));
        let closures = [(0, given), (1, wanted)].map(|(which, direct)| {
            let mut all = vec![false; steps.len()];
            for earlier in direct.into_iter().rev() {
                if !core::mem::replace(&mut all[earlier], true) {
                    (all.iter_mut().zip(&follows[earlier][which])).for_each(|(a, b)| *a |= b);
                }
            }
            all
        });
        let pairs = closures[0].iter().zip(&closures[1]).enumerate();
        for (earlier, (&given, &wanted)) in pairs.skip(retired) {
            assert!(given || !wanted, "task {task} misses {earlier}");
            assert!(wanted || !given || !is_exact, "{task} follows {earlier}");
        }
        follows.push(closures);
    }
}

fn graphs(lag: u32) -> [Graph; 4] {
    [
        Graph::joining(0),
        Graph {
            is_loose: true,
            ..Graph::joining(0)
        },
        Graph::default(),
        Graph {
            lag: Some(lag),
            ..Graph::default()
        },
    ]
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn stretches_are_ordered_exactly_as_they_conflict(steps in steps(any_stretch()), lag in 1..99u32) {
        graphs(lag).into_iter().for_each(|graph| check(graph, &steps, true));
    }

    #[test]
    fn tiles_are_ordered_exactly_as_they_conflict(steps in steps(any_tile()), lag in 1..99u32) {
        graphs(lag).into_iter().for_each(|graph| check(graph, &steps, true));
    }

    #[test]
    fn no_conflict_of_any_views_is_missed(steps in steps(any_view()), lag in 1..99u32) {
        graphs(lag).into_iter().for_each(|graph| check(graph, &steps, false));
    }
}
