//! Cuts the memory that is written into pieces, each of which the same views cover.
//!
//! A piece need not be contiguous: a tile that only ever is used whole is one, however many rows it has.

use std::ops::Range;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::model::byte_runs::ByteRuns;
use crate::model::groups::Groups;
use crate::model::task_graph::TaskGraph;
use crate::model::uses::Use;

/// Beyond this many runs of bytes in all, further strided views are taken to have no gaps.
const MOST_RUNS: usize = 5_000_000;
/// The most times that a view may cover a part of another. It bounds time and memory.
const MOST_OVERLAPS: usize = 20_000_000;

pub(super) type Piece = usize;

/// Equal views of one address are one *region*.
pub(super) struct Pieces {
    /// For each piece, its first byte.
    starts: Vec<u64>,
    regions: Groups,
    /// For each region, the numbers of its uses.
    users: Groups,
    /// For each use, whether it is taken to cover more than it does.
    is_rough: Vec<bool>,
}

impl Pieces {
    pub(super) fn new(graph: TaskGraph<'_>, uses: &[Use]) -> Result<Self, String> {
        let writers = uses.iter().filter(|it| it.may_write());
        let written = ByteRuns::merged(writers.map(|it| it.hull.clone()).collect());
        let mut keys = IndexSet::<_, FxBuildHasher>::default();
        let mut regions = Vec::new();
        let mut users = Vec::new();
        let mut room = MOST_RUNS;
        let mut is_rough = vec![false; uses.len()];
        for user in uses.iter().filter(|it| written.meets(&it.hull)) {
            let view = graph.deps().view(user.view);
            let (region, is_new) = keys.insert_full((&user.hull, view.shape, view.strides));
            if is_new {
                let exact = ByteRuns::at(view, user.base, room.max(1));
                room = room.saturating_sub(exact.as_ref().map_or(0, |it| it.runs().len()));
                let whole = || ByteRuns::merged(vec![user.hull.clone()]);
                regions.push((exact.is_none(), exact.unwrap_or_else(whole)));
            }
            is_rough[user.number] = regions[region].0;
            users.push((region, user.number));
        }
        let users = Groups::new(regions.len(), users);
        let regions = Vec::from_iter(regions.iter().map(|it| it.1.runs()));
        let tangled = || {
            format!(
                "its views overlap in over {MOST_OVERLAPS} places; capture a smaller run of the same program"
            )
        };
        let (starts, covers) = cut(&regions).ok_or_else(tangled)?;
        let overlaps: usize = covers
            .iter()
            .map(|&(_, region)| users.get(region).len())
            .sum();
        if overlaps > MOST_OVERLAPS {
            return Err(tangled());
        }
        Ok(Self {
            regions: Groups::new(starts.len(), covers),
            starts,
            users,
            is_rough,
        })
    }

    pub(super) fn all(&self) -> Range<Piece> {
        0..self.starts.len()
    }

    pub(super) fn start(&self, piece: Piece) -> u64 {
        self.starts[piece]
    }

    /// The numbers of the uses that cover a piece, rising.
    pub(super) fn users(&self, piece: Piece) -> Vec<usize> {
        let regions = self.regions.get(piece).iter();
        let mut users = Vec::from_iter(regions.flat_map(|&it| self.users.get(it)).copied());
        users.sort();
        users
    }

    pub(super) fn is_rough(&self, user: &Use) -> bool {
        self.is_rough[user.number]
    }
}

type Cut = (Vec<u64>, Vec<(Piece, usize)>);

/// The first byte of each piece, rising, and each piece with each region that covers it.
fn cut(regions: &[&[Range<u64>]]) -> Option<Cut> {
    let runs = regions.iter().copied().flatten();
    let mut bounds = Vec::from_iter(runs.flat_map(|run| [run.start, run.end]));
    bounds.sort_unstable();
    bounds.dedup();
    // A *segment* runs from one bound to the next.
    let segments = |run: &Range<u64>| {
        let [first, end] = [run.start, run.end].map(|at| bounds.partition_point(|&it| it < at));
        first..end
    };
    let spans = Vec::from_iter(
        regions
            .iter()
            .map(|runs| Vec::from_iter(runs.iter().map(segments))),
    );
    if spans.iter().flatten().map(Range::len).sum::<usize>() > MOST_OVERLAPS {
        return None;
    }

    // Each region splits every class that it meets: the segments that it covers get a new one.
    let mut classes = vec![0; bounds.len()];
    let mut successors = vec![0];
    for spans in &spans {
        let first_new = successors.len();
        for segment in spans.iter().cloned().flatten() {
            let old = classes[segment];
            if successors[old] < first_new {
                successors[old] = successors.len();
                successors.push(0);
            }
            classes[segment] = successors[old];
        }
    }
    let mut pieces = IndexSet::<_, FxBuildHasher>::default();
    let mut starts = Vec::new();
    for (class, &start) in classes.iter_mut().zip(&bounds) {
        let (piece, is_new) = pieces.insert_full(*class);
        starts.extend(is_new.then_some(start));
        *class = piece;
    }
    let mut covers = Vec::new();
    let mut last_region = vec![None; starts.len()];
    for (region, spans) in spans.iter().enumerate() {
        for piece in spans.iter().cloned().flatten().map(|it| classes[it]) {
            if last_region[piece].replace(region) != Some(region) {
                covers.push((piece, region));
            }
        }
    }
    Some((starts, covers))
}
