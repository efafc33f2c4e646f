//! Infers a run's edges from the bytes that its tasks touch.

use std::collections::BTreeMap;

use simpler_host::{Error, Result};

use crate::args::{Access, Args};
use crate::memory::Region;

/// One end of an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Edge {
    pub(crate) task: usize,
    /// Whether data flows along it, and so failure too. Otherwise it only orders two uses.
    pub(crate) carries_data: bool,
}

/// Bytes with one history.
#[derive(Clone, Debug)]
struct Stretch {
    end: (u64, usize),
    writer: Option<usize>,
    /// Those since the writer.
    readers: Vec<usize>,
}

/// What one run has touched, as stretches that do not overlap, by their starts.
#[derive(Debug, Default)]
pub(crate) struct Hazards {
    stretches: BTreeMap<(u64, usize), Stretch>,
    has_untracked: bool,
}

impl Hazards {
    /// Notes the arguments of `task`, and returns the earlier tasks that it must wait for.
    pub(crate) fn add<'a>(
        &mut self,
        task: usize,
        args: impl Iterator<Item = &'a Args>,
    ) -> Vec<Edge> {
        let mut edges = Vec::new();
        for (tensor, access) in args.flat_map(Args::uses) {
            match access {
                Access::Untracked => self.has_untracked = true,
                _ if tensor.byte_len() == 0 => {}
                _ => self.touch((task, access), tensor.region(), &mut edges),
            }
        }
        edges.sort_unstable_by_key(|edge| (edge.task, !edge.carries_data));
        edges.dedup_by_key(|edge| edge.task);
        edges
    }

    fn touch(&mut self, (task, access): (usize, Access), region: Region, edges: &mut Vec<Edge>) {
        self.cut(region.start);
        self.cut(region.end);
        let unused = |end| Stretch {
            end,
            writer: None,
            readers: Vec::new(),
        };
        let mut at = region.start;
        while at < region.end {
            let next = self.stretches.range(at..region.end).next();
            let gap_end = next.map_or(region.end, |(start, _)| *start);
            let stretch = self.stretches.entry(at).or_insert(unused(gap_end));
            let edge = |carries_data| move |task| Edge { task, carries_data };
            edges.extend(stretch.writer.map(edge(access.reads())));
            let start = std::mem::replace(&mut at, stretch.end);
            if access.writes() {
                edges.extend(stretch.readers.drain(..).map(edge(false)));
                self.stretches.remove(&start);
            } else {
                stretch.readers.push(task);
            }
        }
        if access.writes() {
            let stretch = self.stretches.entry(region.start);
            stretch.or_insert(unused(region.end)).writer = Some(task);
        }
    }

    /// Splits any stretch that runs across `at`.
    fn cut(&mut self, at: (u64, usize)) {
        if let Some((_, before)) = self.stretches.range_mut(..at).next_back()
            && before.end > at
        {
            let after = before.clone();
            before.end = at;
            self.stretches.insert(at, after);
        }
    }

    /// Whether this run may write anything that `args` reads.
    pub(crate) fn feeds(&self, args: &Args) -> bool {
        let is_written = |region: Region| {
            let before = self.stretches.range(..region.end).rev();
            (before.take_while(|(_, it)| it.end > region.start)).any(|(_, it)| it.writer.is_some())
        };
        let mut read = args.uses().filter(|(_, access)| access.reads());
        read.any(|(tensor, _)| self.has_untracked || is_written(tensor.region()))
    }
}

/// Refuses a task that writes bytes which it also has through another argument. No edge can order
/// those two uses.
pub(crate) fn check_apart<'a>(members: impl Iterator<Item = &'a Args>) -> Result<()> {
    let mut uses = Vec::new();
    for (member, args) in members.enumerate() {
        let tracked = (args.uses().enumerate())
            .filter(|(_, (tensor, access))| *access != Access::Untracked && tensor.byte_len() > 0);
        uses.extend(tracked.map(|(index, (it, access))| (it.region(), access, (member, index))));
    }
    uses.sort_unstable_by_key(|(region, ..)| region.start);
    // The furthest end of any use so far, and of any write.
    let (mut used, mut written) = (None, None);
    for (region, access, this) in uses {
        let rival = if access.writes() { used } else { written };
        if let Some((_, other)) = rival.filter(|(end, _)| *end > region.start) {
            let [a, b]: [(usize, usize); 2] = [this.min(other), this.max(other)];
            let which = match a.0 == b.0 {
                true => format!("tensors {} and {} of a task", a.1, b.1),
                false => format!(
                    "tensor {} of member {} and tensor {} of member {}",
                    a.1, a.0, b.1, b.0
                ),
            };
            return Err(Error::invalid(format_args!(
                "{which} overlap, and one is written; pass it once as inout, or use views that are apart"
            )));
        }
        used = used.max(Some((region.end, this)));
        written = written.max(access.writes().then_some((region.end, this)));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use simpler_abi::DataType;

    use super::*;
    use crate::Tensor;

    #[test]
    fn edges_are_those_of_a_model_that_follows_each_byte() {
        let whole = Tensor::zeros(DataType::Uint8, &[24]).unwrap();
        for seed in 0..50 {
            let (mut random, mut hazards) = (fastrand::Rng::with_seed(seed), Hazards::default());
            let mut model = vec![(None, Vec::new()); 24];
            for task in 0..60 {
                let start = random.usize(..24);
                let bytes = start..random.usize(start..=24);
                let access = [Access::Input, Access::Output, Access::InOut][random.usize(..3)];
                let args = Args::new().with(&whole.rows(bytes.clone()).unwrap(), access);

                let is_written = model[bytes.clone()].iter().any(|it| it.0.is_some());
                assert!(bytes.is_empty() || hazards.feeds(&args) == (access.reads() && is_written));
                let mut expected = BTreeMap::<usize, bool>::new();
                for (writer, readers) in &mut model[bytes] {
                    if let Some(writer) = *writer {
                        *expected.entry(writer).or_default() |= access.reads();
                    }
                    if access.writes() {
                        (readers.drain(..)).for_each(|it| _ = expected.entry(it).or_default());
                        *writer = Some(task);
                    } else {
                        readers.push(task);
                    }
                }
                let found = hazards.add(task, [&args].into_iter());
                let found = found.iter().map(|edge| (edge.task, edge.carries_data));
                assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
            }
        }
    }
}
