//! Says what is wrong with a kernel by brute force: a list of every byte that each step touches,
//! and a graph of which steps must end before which begin. It shares no code with the checker.

use std::collections::{BTreeSet, HashMap, HashSet};

use simpler_abi::pmu::Pipe;
use simpler_tile::{Buffer, Tile};

use crate::is_in_a_tensor;
use crate::kernels::{Rows, Step};

/// Global memory is `None`.
type Byte = (Option<Buffer>, u64);

/// Steps are named by their index.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Verdict {
    /// The first step that must not run. Nothing else is then judged.
    pub(crate) refused: Option<usize>,
    pub(crate) hangs: bool,
    /// The later step, and the earlier.
    pub(crate) races: BTreeSet<(usize, usize)>,
    pub(crate) unwritten: BTreeSet<usize>,
    pub(crate) in_flight: BTreeSet<usize>,
}

fn element(tile: &Tile, row: u64, col: u64) -> impl Iterator<Item = Byte> + use<> {
    let [high, wide] = [tile.box_rows, tile.box_cols].map(u64::from);
    let index = match (tile.is_row_major, tile.is_box_row_major) {
        (true, true) => row * u64::from(tile.cols) + col,
        (true, false) => (row / high * u64::from(tile.cols) + col) * high + row % high,
        (false, _) => (col / wide * u64::from(tile.rows) + row) * wide + col % wide,
    };
    let size = u64::from(tile.element.bytes);
    let (buffer, start) = (tile.buffer, tile.offset + index * size);
    (start..start + size).map(move |at| (Some(buffer), at))
}

/// The bytes of `tile` that have the valid shape of `like`, from column `first`.
fn part(tile: &Tile, like: &Tile, first: u32) -> Vec<Byte> {
    let mut bytes = Vec::new();
    for row in 0..like.valid_rows {
        for col in first..first + like.valid_cols {
            bytes.extend(element(tile, row.into(), col.into()));
        }
    }
    bytes
}

fn global(rows: &Rows, like: &Tile) -> Vec<Byte> {
    let size = u64::from(like.element.bytes);
    let starts = (0..like.valid_rows).map(|row| rows.address + u64::from(row) * rows.pitch * size);
    let bytes = starts.flat_map(|start| start..start + u64::from(like.valid_cols) * size);
    bytes.map(|at| (None, at)).collect()
}

struct Work {
    /// `None` is all.
    pipe: Option<Pipe>,
    tiles: Vec<Tile>,
    reads: Vec<Byte>,
    writes: Vec<Byte>,
}

fn work(step: &Step) -> Work {
    let own = |tile: &Tile| part(tile, tile, 0);
    let first = |tile: &Tile| element(tile, 0, 0).collect();
    let idle = |pipe| (pipe, vec![], vec![], vec![]);
    let (pipe, tiles, writes, reads) = match *step {
        Step::Load(to, from) => (Pipe::Mte2, vec![to], own(&to), global(&from, &to)),
        Step::Store(to, from) => {
            let pipe = [Pipe::Mte3, Pipe::Fixp][usize::from(from.buffer == Buffer::L0C)];
            (pipe, vec![from], global(&to, &from), own(&from))
        }
        Step::Fill(to) => (Pipe::Vector, vec![to], own(&to), vec![]),
        Step::Add(to, a, b) => {
            let reads = [own(&a), own(&b)].concat();
            (Pipe::Vector, vec![to, a, b], own(&to), reads)
        }
        Step::SumRows(to, from) => (Pipe::Vector, vec![to, from], own(&to), own(&from)),
        Step::Extract(to, from, col) => {
            (Pipe::Mte1, vec![to, from], own(&to), part(&from, &to, col))
        }
        Step::Multiply(to, before, a, b) => {
            let sources = Vec::from_iter([a, b].into_iter().chain(before));
            let reads = sources.iter().flat_map(own).collect();
            (Pipe::Cube, [sources, vec![to]].concat(), own(&to), reads)
        }
        Step::Get(from) => (Pipe::Scalar, vec![], vec![], first(&from)),
        Step::Put(to) => (Pipe::Scalar, vec![], first(&to), vec![]),
        Step::Set(flag) => idle(flag.from),
        Step::Wait(flag) => idle(flag.to),
        Step::Barrier(pipe) => idle(pipe.unwrap_or(Pipe::Scalar)),
    };
    Work {
        pipe: (!matches!(step, Step::Barrier(None))).then_some(pipe),
        tiles,
        reads,
        writes,
    }
}

fn is_refused(work: &Work) -> bool {
    let is_misplaced = |tile: &Tile| {
        let bytes = u64::from(tile.rows * tile.cols) * u64::from(tile.element.bytes);
        let alignment = match tile.buffer {
            Buffer::L0A | Buffer::L0B => 512,
            Buffer::L0C => 64,
            _ => 32,
        };
        !tile.offset.is_multiple_of(alignment) || tile.offset + bytes > tile.buffer_bytes.into()
    };
    let is_outside = |byte: &Byte| byte.0.is_none() && !is_in_a_tensor(byte.1);
    work.tiles.iter().any(is_misplaced) || work.reads.iter().chain(&work.writes).any(is_outside)
}

/// For each step, and then for the return, the steps that have ended when it begins. The `n`th wait
/// for a flag follows its `n`th set. It is `None` if there is no such set.
fn ended_before(steps: &[Step], works: &[Work]) -> Option<Vec<Vec<bool>>> {
    let mut sets: HashMap<_, Vec<usize>> = HashMap::new();
    let mut set_of = HashMap::new();
    for (index, step) in steps.iter().enumerate() {
        match step {
            Step::Set(flag) => sets.entry(flag).or_default().insert(0, index),
            Step::Wait(flag) => _ = set_of.insert(index, sets.get_mut(flag)?.pop()?),
            _ => {}
        }
    }
    let mut graph: Vec<Vec<bool>> = Vec::new();
    for index in 0..=steps.len() {
        let pipe = works.get(index).map(|it| it.pipe);
        let drains = matches!(steps.get(index), Some(Step::Set(_) | Step::Barrier(_)));
        let mut ended = vec![false; steps.len()];
        for earlier in 0..index {
            let is_own = pipe == Some(None) || pipe == Some(works[earlier].pipe);
            ended[earlier] |= is_own && drains || matches!(steps[earlier], Step::Get(_));
            let begun = match steps[earlier] {
                _ if is_own || set_of.get(&index) == Some(&earlier) => earlier,
                Step::Barrier(None) => earlier,
                Step::Wait(flag) if flag.to == Pipe::Scalar => set_of[&earlier],
                _ => continue,
            };
            (ended.iter_mut().zip(&graph[begun])).for_each(|(own, other)| *own |= other);
        }
        graph.push(ended);
    }
    Some(graph)
}

/// For an a2a3.
pub(crate) fn judge(steps: &[Step]) -> Verdict {
    let works = Vec::from_iter(steps.iter().map(work));
    let mut verdict = Verdict {
        refused: works.iter().position(is_refused),
        ..Verdict::default()
    };
    let graph = ended_before(steps, &works);
    verdict.hangs = graph.is_none();
    let Some(graph) = graph.filter(|_| verdict.refused.is_none()) else {
        return verdict;
    };
    let mut history: HashMap<Byte, Vec<(usize, bool)>> = HashMap::new();
    let mut written = HashSet::new();
    for (index, work) in works.iter().enumerate() {
        if (work.reads.iter()).any(|byte| byte.0.is_some() && !written.contains(byte)) {
            verdict.unwritten.insert(index);
        }
        written.extend(work.writes.iter().copied());
        let reads = work.reads.iter().map(|byte| (byte, false));
        for (byte, writes) in reads.chain(work.writes.iter().map(|byte| (byte, true))) {
            let past = history.entry(*byte).or_default();
            for &(earlier, wrote) in past.iter().filter(|it| it.0 != index) {
                let matters = match work.pipe {
                    pipe if pipe != works[earlier].pipe => writes || wrote,
                    Some(Pipe::Vector) => wrote && !writes,
                    _ => byte.0.is_none() && wrote,
                };
                if matters && !graph[index][earlier] {
                    verdict.races.insert((index, earlier));
                }
            }
            past.push((index, writes));
            if byte.0.is_none() && !graph[steps.len()][index] {
                verdict.in_flight.insert(index);
            }
        }
    }
    verdict
}
