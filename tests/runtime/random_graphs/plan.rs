//! Draws a graph of every task form from a seed.

use std::ops::Range;

use fastrand::Rng;
use simpler::device::Comparison::{self, Eq, Ge, Gt, Le, Lt, Ne};

use super::model::Model;

pub(super) const BYTES: usize = 192;
pub(super) const EXTERNAL: usize = 3;
pub(super) const WINDOW: usize = 8;
/// The ways to look at a buffer: element size, rows and columns.
pub(super) const SHAPES: [(usize, [usize; 2]); 4] =
    [(4, [6, 8]), (4, [1, 48]), (2, [8, 12]), (1, [6, 32])];

/// What the run allows a plan to hold.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) clusters: usize,
    /// No task runs until the orchestration has returned, so it cannot wait for one.
    pub(super) built_first: bool,
    pub(super) one_core: bool,
    /// Whether outputs are used after their scope.
    pub(super) has_late_uses: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Input,
    /// By a predicate alone.
    Tested,
    InOut,
    Overwrite,
    Untracked,
    Fresh,
    Filled(u32),
}

impl Use {
    pub(super) fn is_read(self) -> bool {
        !matches!(self, Self::Tested | Self::Overwrite | Self::Fresh)
    }

    pub(super) fn is_written(self) -> bool {
        !matches!(self, Self::Input | Self::Tested)
    }

    pub(super) fn is_new(self) -> bool {
        matches!(self, Self::Fresh | Self::Filled(_))
    }
}

pub(super) struct View {
    pub(super) buffer: usize,
    pub(super) shape: usize,
    /// Start, end and step of the rows and the columns.
    pub(super) axes: [[usize; 3]; 2],
    pub(super) transposed: bool,
    pub(super) manual_dep: bool,
}

impl View {
    fn plain(buffer: usize, shape: usize, axes: [[usize; 3]; 2]) -> Self {
        Self {
            buffer,
            shape,
            axes,
            transposed: false,
            manual_dep: false,
        }
    }

    /// The bytes of every `step`th row from `first`, in the order that a kernel sees them.
    pub(super) fn offsets(&self, first: usize, step: usize) -> Vec<usize> {
        let (size, [_, columns]) = SHAPES[self.shape];
        let mut axes = [(self.axes[0], columns * size), (self.axes[1], size)];
        axes.rotate_left(self.transposed.into());
        let [(outer, outer_pitch), (inner, inner_pitch)] = axes;
        let mut offsets = Vec::new();
        for row in (outer[0] + first * outer[2]..outer[1]).step_by(step * outer[2]) {
            for column in (inner[0]..inner[1]).step_by(inner[2]) {
                let at = row * outer_pitch + column * inner_pitch;
                offsets.extend(at..at + size);
            }
        }
        offsets
    }

    fn mask(&self) -> [u64; BYTES / 64] {
        let mut mask = [0; BYTES / 64];
        for at in self.offsets(0, 1) {
            mask[at / 64] |= 1 << (at % 64);
        }
        mask
    }
}

#[derive(Default)]
pub(super) struct Node {
    /// Of the matrix core (0) and the vector cores (1, 2). A dummy or an allocation has none.
    pub(super) lanes: Vec<usize>,
    pub(super) is_allocation: bool,
    pub(super) blocks: usize,
    pub(super) sync_start: bool,
    /// A test of the one element of the first argument.
    pub(super) predicate: Option<(Comparison, i64)>,
    /// New outputs come last.
    pub(super) args: Vec<(Use, View)>,
    /// Its cells of the ledger, in which each lane of each block leaves a hash of all that it saw.
    pub(super) cells: Range<usize>,
    pub(super) after: Vec<usize>,
    /// Every earlier task that it must follow, explicitly or not.
    pub(super) conflicts: Vec<usize>,
    pub(super) timing_slot: Option<usize>,
    pub(super) early_resolve: bool,
    pub(super) micros: u64,
}

pub(super) enum Item {
    Task(usize),
    Scope { manual: bool, body: Vec<Item> },
    Read(View),
    Write(View, u32),
}

pub(super) struct Plan {
    pub(super) nodes: Vec<Node>,
    pub(super) root: Vec<Item>,
    /// The state after running the items one by one.
    pub(super) expected: Model,
}

impl Plan {
    pub(super) fn new(seed: u64, limits: Limits) -> Self {
        let mut generator = Generator {
            random: Rng::with_seed(seed),
            limits,
            nodes: Vec::new(),
            touches: vec![Vec::new(); EXTERNAL],
            model: Model::new(),
        };
        let most = if generator.one_in(16) { 60 } else { 14 };
        let items = generator.random.usize(..most);
        let top = Place {
            depth: 0,
            manual: false,
            visible: (0..EXTERNAL).collect(),
        };
        let root = generator.scope(top, items, &mut 3);
        Self {
            nodes: generator.nodes,
            root,
            expected: generator.model,
        }
    }
}

#[derive(Clone)]
struct Touch {
    task: usize,
    how: Use,
    is_tracked: bool,
    bytes: [u64; BYTES / 64],
}

/// An open scope.
struct Place {
    depth: usize,
    manual: bool,
    visible: Vec<usize>,
}

struct Generator {
    random: Rng,
    limits: Limits,
    nodes: Vec<Node>,
    /// Each buffer's uses so far.
    touches: Vec<Vec<Touch>>,
    /// It runs along, so that a predicate's target can lie next to the element's value.
    model: Model,
}

impl Generator {
    fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// `room` is how many more tasks the scope's ring takes. Depths from 3 share one.
    fn scope(&mut self, mut place: Place, items: usize, room: &mut usize) -> Vec<Item> {
        let mut body = Vec::new();
        for _ in 0..items {
            if self.one_in(8) {
                body.extend(self.access(&place));
            } else if *room > 0 && !self.one_in(3) {
                *room -= 1;
                body.push(Item::Task(self.task(&mut place)));
            } else if place.depth < 5 {
                let mut own = if place.depth < 2 { 3 } else { WINDOW - 1 };
                let room = if place.depth < 3 {
                    &mut own
                } else {
                    &mut *room
                };
                let manual = place.manual || self.one_in(10);
                let items = self.random.usize(..6);
                let inner = Place {
                    depth: place.depth + 1,
                    manual,
                    visible: place.visible.clone(),
                };
                body.push(Item::Scope {
                    manual,
                    body: self.scope(inner, items, room),
                });
                if self.limits.has_late_uses {
                    place.visible = (0..self.touches.len()).collect();
                }
            }
        }
        body
    }

    /// A read or a write by the orchestration itself.
    fn access(&mut self, place: &Place) -> Option<Item> {
        let element = self.element(place);
        let is_write = self.one_in(3);
        // By whole buffers, as the runtime may take views that interleave to overlap.
        let touches = &self.touches[element.buffer];
        if self.limits.built_first && touches.iter().any(|it| is_write || it.how.is_written()) {
            return None;
        }
        Some(if is_write {
            let value = self.random.u32(..);
            self.model.write(&element, value);
            Item::Write(element, value)
        } else {
            self.model.read(&element);
            Item::Read(element)
        })
    }

    /// One element, from the buffer's latest write if it has had one.
    fn element(&mut self, place: &Place) -> View {
        let buffer = self.pick(&place.visible);
        let shape = self.random.usize(..SHAPES.len());
        let latest = self.touches[buffer].iter().rfind(|it| it.how.is_written());
        let start = self.random.usize(..BYTES);
        let byte = (start..BYTES)
            .chain(0..start)
            .find(|at| latest.is_some_and(|it| it.bytes[at / 64] >> (at % 64) & 1 != 0))
            .unwrap_or(start);
        let (size, [_, columns]) = SHAPES[shape];
        let index = [byte / size / columns, byte / size % columns];
        View::plain(buffer, shape, index.map(|at| [at, at + 1, 1]))
    }

    fn view(&mut self, place: &Place) -> View {
        let shape = self.random.usize(..SHAPES.len());
        let axes = SHAPES[shape].1.map(|length| {
            let start = self.random.usize(..length);
            let end = if self.one_in(20) {
                start
            } else {
                self.random.usize(start + 1..=length)
            };
            [start, end, self.random.usize(1..=2)]
        });
        View {
            transposed: self.random.bool(),
            manual_dep: self.one_in(24),
            ..View::plain(self.pick(&place.visible), shape, axes)
        }
    }

    fn task(&mut self, place: &mut Place) -> usize {
        let mut node = self.form();
        let index = self.nodes.len();
        if !node.is_allocation {
            self.add_options(&mut node, place);
            self.add_views(&mut node, place);
        }
        self.add_outputs(&mut node, place);
        self.order(&mut node, place.manual);
        let first = self.model.ledger.len();
        node.cells = first..first + node.blocks * node.lanes.len();
        self.model.run(&node);
        self.nodes.push(node);
        index
    }

    fn form(&mut self) -> Node {
        let lanes: &[usize] = match self.random.u8(..if self.limits.one_core { 12 } else { 16 }) {
            0..2 => &[],
            2..7 => &[0],
            7..11 => &[1],
            11 => &[2],
            12 => &[0, 1],
            13 => &[0, 2],
            14 => &[1, 2],
            _ => &[0, 1, 2],
        };
        let mut node = Node {
            lanes: lanes.to_vec(),
            is_allocation: lanes.is_empty() && self.random.bool(),
            blocks: 1,
            micros: self.random.u64(..40).saturating_sub(28) * 5,
            ..Node::default()
        };
        if !lanes.is_empty() && !self.limits.one_core && self.one_in(4) {
            let width = self.limits.clusters * if matches!(lanes, [1 | 2]) { 2 } else { 1 };
            node.sync_start = self.random.bool();
            node.blocks = match (node.sync_start, self.one_in(8)) {
                (true, true) => width,
                (true, false) => self.random.usize(2..=4).min(width),
                (false, true) => width + self.random.usize(1..=5),
                (false, false) => self.random.usize(2..=5),
            };
        }
        node
    }

    fn add_options(&mut self, node: &mut Node, place: &Place) {
        node.timing_slot = self.one_in(8).then(|| self.random.usize(..16));
        node.early_resolve = self.one_in(8);
        if !self.nodes.is_empty() && self.one_in(5) {
            node.after.push(self.random.usize(..self.nodes.len()));
        }
        if self.one_in(6) {
            let element = self.element(place);
            let target = self.model.signed(&element) + self.random.i64(-1..=1);
            node.predicate = Some((self.pick(&[Eq, Ne, Gt, Lt, Ge, Le]), target));
            node.args
                .push((self.pick(&[Use::Input, Use::Tested, Use::Tested]), element));
        }
    }

    fn add_views(&mut self, node: &mut Node, place: &Place) {
        use Use::{InOut, Input, Overwrite, Untracked};
        for _ in 0..self.random.usize(..4) {
            let view = self.view(place);
            // The parts of one task would race through two views of one buffer.
            let is_alone = node.blocks * node.lanes.len() <= 1;
            if is_alone || node.args.iter().all(|arg| arg.1.buffer != view.buffer) {
                let how = self.pick(&[Input, Input, InOut, InOut, Overwrite, Untracked]);
                node.args.push((how, view));
            }
        }
    }

    fn add_outputs(&mut self, node: &mut Node, place: &mut Place) {
        let count = self.random.usize(..5).saturating_sub(2);
        for _ in 0..count.max(node.is_allocation.into()) {
            let may_stay_unwritten = node.lanes.is_empty() || node.predicate.is_some();
            let how = match may_stay_unwritten || self.one_in(4) {
                true => Use::Filled(self.random.u32(..)),
                false => Use::Fresh,
            };
            let buffer = self.touches.len();
            let whole = SHAPES[0].1.map(|length| [0, length, 1]);
            node.args.push((how, View::plain(buffer, 0, whole)));
            place.visible.push(buffer);
            self.touches.push(Vec::new());
        }
    }

    /// Adds an explicit edge for each conflict that the plan has told the runtime to leave alone.
    fn order(&mut self, node: &mut Node, manual: bool) {
        let task = self.nodes.len();
        node.conflicts.clone_from(&node.after);
        for &(how, ref view) in &node.args {
            let bytes = view.mask();
            let is_tracked = how != Use::Untracked && !view.manual_dep;
            let touches = &mut self.touches[view.buffer];
            for earlier in touches.iter().filter(|it| it.task != task) {
                if (0..bytes.len()).all(|word| earlier.bytes[word] & bytes[word] == 0) {
                    continue;
                }
                if !earlier.how.is_written() && !how.is_written() {
                    continue;
                } else if manual || !(earlier.how.is_new() || is_tracked && earlier.is_tracked) {
                    node.after.push(earlier.task);
                }
                node.conflicts.push(earlier.task);
            }
            touches.push(Touch {
                task,
                how,
                is_tracked,
                bytes,
            });
        }
    }
}
