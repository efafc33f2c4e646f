//! The shared copies of one run's ordinary arrays.
//!
//! Views of one array share a copy, so that their overlap is seen. Each submit compares its view
//! with what was last read of it. So what the caller writes between two submits, or before the
//! outputs arrive, takes effect in program order.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::Duration;

use pyo3::prelude::*;
use rangemap::{RangeMap, RangeSet};
use simpler::binding::{HostBuffer, copy_changes, poison_output};
use simpler::node::Tensor;
use simpler::{Error, Result};

use super::shared::{bytes, part};
use crate::arrays::Array;
use crate::errors::{convert, invalid};
use crate::placeholder::is_surely_poison;

/// How long a wait may keep Python's signal handlers from running.
const SLICE: Duration = Duration::from_millis(20);

/// An array among a task's arguments.
pub(super) struct Argument {
    pub(super) array: Array,
    pub(super) element_size: usize,
    pub(super) reads: bool,
    pub(super) writes: bool,
    /// Whether it goes to a chip that only times its runs, and will not read it.
    pub(super) is_left_out: bool,
}

/// A copy of the memory of an array that is no view. Only the parts that tasks use take any room.
struct Mirror {
    /// What tasks use.
    shared: Tensor,
    /// What the array held when it was last read.
    seen: Vec<u8>,
    /// The bytes that have been read into both.
    loaded: RangeSet<usize>,
    /// The arguments that tasks write, each with its offset.
    outputs: Vec<(usize, Argument)>,
    /// For each byte that tasks write, the last of those to have it.
    written: RangeMap<usize, usize>,
    /// The last of those whose writes torch counts. It is the whole array.
    counted: Option<usize>,
    /// The latest copy of each input that has been refilled since `shared` got it.
    refills: HashMap<Range<usize>, Tensor>,
    /// The arguments that timing-only chips write, which are not copied either way but poisoned.
    left_out: Vec<Array>,
    /// Their bytes.
    poisoned: RangeSet<usize>,
    /// Keeps another array from getting its addresses.
    _owner: Array,
}

/// # Safety
/// No task writes these bytes of `tensor` while the slice lives.
unsafe fn peek<'a>(tensor: &'a Tensor, range: &Range<usize>) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(tensor.as_ptr().add(range.start), range.len()) }
}

/// `range`, counted from `start`.
fn from(start: usize, range: &Range<usize>) -> Range<usize> {
    range.start - start..range.end - start
}

impl Mirror {
    fn new(owner: Array) -> Result<Self> {
        Ok(Self {
            // This is refused if the host has too little memory, so it comes first.
            shared: bytes(owner.size())?,
            seen: vec![0; owner.size()],
            loaded: RangeSet::new(),
            outputs: Vec::new(),
            written: RangeMap::new(),
            counted: None,
            refills: HashMap::new(),
            poisoned: RangeSet::new(),
            left_out: Vec::new(),
            _owner: owner,
        })
    }

    /// The tensor to give a task for `argument`, which lies at `offset`.
    fn share(&mut self, py: Python<'_>, offset: usize, argument: Argument) -> PyResult<Tensor> {
        let range = offset..offset + argument.array.size();
        if argument.is_left_out || self.poisoned.overlaps(&range) {
            if argument.writes && self.poisoned.gaps(&range).next().is_some() {
                self.poisoned.insert(range.clone());
                self.left_out.push(argument.array);
            }
            return part(&self.shared, offset, range.len()).map_err(convert);
        }
        let is_overwritten = !argument.reads && range.len() == self.seen.len();
        if self.take_hidden_refill().map_err(convert)? && !is_overwritten {
            self.wait_for_tasks(py)?;
            self.refuse_hidden_refill().map_err(convert)?;
        }
        let mut is_refilled = false;
        let loaded = argument.array.read(&mut |host| {
            self.load(&range, host);
            is_refilled = *host != self.seen[range.clone()];
            Ok(())
        });
        loaded.map_err(convert)?;
        if is_refilled && !argument.writes && !self.written.overlaps(&range) {
            return self.copy_refill(range, &argument.array).map_err(convert);
        } else if is_refilled {
            self.wait_for_tasks(py)?;
            let absorb = &mut |host: &[u8]| self.absorb(&range, host, &argument);
            argument.array.read(absorb).map_err(convert)?;
        }
        if argument.writes {
            if argument.array.counts_writes() {
                self.counted = Some(self.outputs.len());
            }
            self.written.insert(range.clone(), self.outputs.len());
            self.outputs.push((offset, argument));
        }
        part(&self.shared, offset, range.len()).map_err(convert)
    }

    fn wait_for_tasks(&self, py: Python<'_>) -> PyResult<()> {
        while !py.detach(|| self.shared.wait_for_tasks(SLICE)) {
            py.check_signals()?;
        }
        Ok(())
    }

    fn counted(&self) -> Option<&Array> {
        self.counted.map(|it| &self.outputs[it].1.array)
    }

    /// Whether torch has counted a write that changed no value, since this was last asked.
    fn take_hidden_refill(&self) -> Result<bool> {
        let mut is_hidden = false;
        if let Some(array) = self.counted().filter(|it| it.take_written()) {
            array.read(&mut |host| {
                is_hidden = host == self.seen;
                Ok(())
            })?;
        }
        Ok(is_hidden)
    }

    /// Nothing shows which elements such a refill wrote, which matters if tasks have changed any.
    fn refuse_hidden_refill(&self) -> Result<()> {
        match self.shared.with_bytes(|shared| *shared == self.seen)? {
            true => Ok(()),
            false => Err(ambiguous()),
        }
    }

    /// Copies the parts of `range` that no task has had yet.
    fn load(&mut self, range: &Range<usize>, host: &[u8]) {
        for gap in self.loaded.gaps(range) {
            let new = &host[from(range.start, &gap)];
            // SAFETY: the gap is within `shared`, and no task has been given it.
            unsafe { (self.shared.as_ptr().add(gap.start)).copy_from(new.as_ptr(), new.len()) };
            self.seen[gap].copy_from_slice(new);
        }
        self.loaded.insert(range.clone());
    }

    /// A copy of its own for an input that no task writes, so that its task waits for no other.
    fn copy_refill(&mut self, range: Range<usize>, array: &Array) -> Result<Tensor> {
        array.read(&mut |host| {
            // SAFETY: tasks only read such a copy.
            let is_current = |it: &Tensor| unsafe { peek(it, &(0..host.len())) } == host;
            if !self.refills.get(&range).is_some_and(is_current) {
                let copy = Tensor::from_slice(host, &[host.len()])?;
                self.refills.insert(range.clone(), copy);
            }
            Ok(())
        })?;
        Ok(self.refills[&range].clone())
    }

    /// Applies what the caller has changed in `range`, on top of what tasks have. Those have ended.
    fn absorb(&mut self, range: &Range<usize>, host: &[u8], argument: &Argument) -> Result<()> {
        let size = argument.element_size;
        let seen = &mut self.seen;
        let written = self.written.overlapping(range).filter(|_| argument.reads);
        self.shared.with_bytes(|shared| {
            for (piece, _) in written {
                let piece = piece.start.max(range.start)..piece.end.min(range.end);
                let by_caller = &host[from(range.start, &piece)];
                if is_ambiguous(&seen[piece.clone()], &shared[piece], by_caller, size) {
                    return Err(ambiguous());
                }
            }
            copy_changes(&mut shared[range.clone()], &seen[range.clone()], host, size);
            seen[range.clone()].copy_from_slice(host);
            Ok(())
        })?
    }

    fn copy_back(&self, is_followed: bool) -> Result<()> {
        if is_followed && self.take_hidden_refill()? {
            self.refuse_hidden_refill()?;
        }
        for (piece, &output) in self.written.iter() {
            let (offset, argument) = &self.outputs[output];
            let mut has_changed = false;
            argument.array.write(&mut |host| {
                let host = &mut host[from(*offset, piece)];
                self.shared.with_bytes(|shared| {
                    let result = &mut shared[piece.clone()];
                    let seen = &self.seen[piece.clone()];
                    let size = argument.element_size;
                    if is_followed && host != seen && is_ambiguous(seen, result, host, size) {
                        return Err(ambiguous());
                    }
                    // The caller's writes are later than the tasks'.
                    copy_changes(result, seen, host, size);
                    has_changed = host != result;
                    host.copy_from_slice(result);
                    Ok(())
                })?
            })?;
            if has_changed {
                argument.array.mark_written()?;
            }
        }
        for array in &self.left_out {
            array.write(&mut |host| {
                poison_output(host);
                Ok(())
            })?;
            array.mark_written()?;
        }
        Ok(())
    }
}

fn ambiguous() -> Error {
    Error::invalid(
        "the array has been changed while an earlier task writes it, and some elements still have \
         their old values, so it is not clear whether those are the caller's or the task's; \
         use another array",
    )
}

/// Whether the caller has overwritten some of the elements that tasks changed, but seemingly not
/// all. It may have written the old values to the others.
fn is_ambiguous(before: &[u8], by_tasks: &[u8], by_caller: &[u8], element_size: usize) -> bool {
    let [before, by_tasks, by_caller] =
        [before, by_tasks, by_caller].map(|it| it.chunks(element_size));
    let elements = before.zip(by_tasks.zip(by_caller));
    let mut is_kept = (elements.filter(|(old, (by_tasks, _))| old != by_tasks))
        .filter(|(old, _)| !is_surely_poison(old))
        .map(|(old, (_, by_caller))| old == by_caller);
    is_kept
        .next()
        .is_some_and(|first| is_kept.any(|it| it != first))
}

/// By address.
#[derive(Default)]
pub(super) struct Mirrors(BTreeMap<usize, Mirror>);

impl Mirrors {
    /// The tensor to give a task for `argument`, which is a part of the array `whole`.
    pub(super) fn share(
        &mut self,
        argument: Argument,
        whole: Bound<'_, PyAny>,
    ) -> PyResult<Tensor> {
        let py = whole.py();
        let start = argument.array.address();
        let end = start + argument.array.size();
        let nearest = self.0.range_mut(..=start).next_back();
        if let Some((first, mirror)) = nearest.filter(|(first, it)| end <= *first + it.seen.len()) {
            return mirror.share(py, start - first, argument);
        }
        let whole = Array::new(whole, None, false)?;
        let first = whole.address();
        let last = first + whole.size();
        let before = self.0.range(..last).next_back();
        if start < first || last < end || before.is_some_and(|(at, it)| at + it.seen.len() > first)
        {
            return Err(invalid(
                "the array overlaps another that it is not a view of; use Worker.create_buffer",
            ));
        }
        let mirror = Mirror::new(whole).map_err(convert)?;
        (self.0.entry(first).or_insert(mirror)).share(py, start - first, argument)
    }

    /// Takes what `array` holds as what was last read of it, and leaves the tasks' copy alone.
    pub(super) fn ignore_contents(&mut self, array: &Array) -> Result<()> {
        let Some((first, mirror)) = self.0.range_mut(..=array.address()).next_back() else {
            return Ok(());
        };
        if let Some(counted) = mirror.counted() {
            counted.take_written();
        }
        let offset = array.address() - first;
        array.read(&mut |host| {
            if let Some(seen) = mirror.seen.get_mut(offset..offset + host.len()) {
                seen.copy_from_slice(host);
            }
            Ok(())
        })
    }

    /// Gives the arrays what tasks have written. The run has ended. If it `is_followed` by another,
    /// the caller may have refilled them for that.
    pub(super) fn copy_back(&self, is_followed: bool) -> Result<()> {
        self.0.values().try_for_each(|it| it.copy_back(is_followed))
    }
}
