//! Brings a run's outputs back to the caller's memory.
//!
//! The owner of lent memory may change it during the run. An element that it has changed, and the
//! run has not, keeps the owner's value. [`Refill`] settles those that both have changed.

use std::fmt;

use crate::args::{Data, Place};
use crate::device::Allocation;
use crate::timing_only::{fill_with_poison, poison_output};
use crate::{Args, Error, Result};

/// Bytes that are read from the device at a time, to be compared.
const PIECE: usize = 1 << 20;
/// Bytes that are compared at a time. Elements are looked at only where both sides changed some.
const BLOCK: usize = 4096;

/// Staged bytes that come back.
#[derive(Debug)]
pub(crate) struct Output {
    pub(crate) offset: u64,
    pub(crate) len: usize,
    pub(crate) element_size: usize,
    /// The arguments that begin there and are written. The first is the longest.
    pub(crate) tensors: Vec<usize>,
    pub(crate) snapshot: Option<Snapshot<Vec<u8>>>,
}

/// What becomes of an output that its owner has filled anew since the run was submitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refill {
    /// The run's elements replace the owner's.
    Overwrite,
    /// It is left as it is, since a later run may be meant to read it. If only some of the run's
    /// elements were changed, neither version is whole, and that is an error.
    Keep,
}

/// What a tensor held when it was staged.
pub(crate) struct Snapshot<Bytes> {
    /// On the host.
    pub(crate) bytes: Bytes,
    /// How many of those the device got.
    pub(crate) uploaded: usize,
    /// What was repeated through the rest there.
    pub(crate) blank: [u8; 2],
}

impl<Bytes> fmt::Debug for Snapshot<Bytes> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Snapshot({} bytes uploaded)", self.uploaded)
    }
}

impl<Bytes: AsRef<[u8]>> Snapshot<Bytes> {
    /// Whether `result`, from byte `start` of the tensor, is not what the device began with.
    fn was_written(&self, start: usize, result: &[u8]) -> bool {
        let uploaded = self.uploaded.saturating_sub(start).min(result.len());
        let (given, blank) = result.split_at(uploaded);
        !self.bytes.as_ref()[start..].starts_with(given)
            || ((start + uploaded..).zip(blank)).any(|(at, byte)| *byte != self.blank[at % 2])
    }

    /// For each element that the run wrote, whether `host` has changed it too.
    fn conflicts(&self, host: &[u8], result: &[u8], size: usize) -> impl Iterator<Item = bool> {
        let has_written = |start: &usize, len: usize| {
            self.was_written(*start, &result[*start..result.len().min(start + len)])
        };
        let blocks = (0..result.len()).step_by(BLOCK);
        (blocks.filter(move |start| has_written(start, BLOCK)))
            .flat_map(move |start| (start..result.len().min(start + BLOCK)).step_by(size))
            .filter(move |start| has_written(start, size))
            .map(move |start| !self.bytes.as_ref()[start..].starts_with(&host[start..start + size]))
    }

    /// Copies `result` over `target`, both from byte `start` of the tensor, but for the elements that
    /// only the host has changed. Returns whether `target` changed.
    fn merge(&self, start: usize, target: &mut [u8], result: &[u8], element_size: usize) -> bool {
        let before = self.bytes.as_ref();
        let mut has_changed = false;
        let blocks = target.chunks_mut(BLOCK).zip(result.chunks(BLOCK));
        for (start, (target, result)) in (start..).step_by(BLOCK).zip(blocks) {
            let end = start + target.len();
            if target == result || end <= self.uploaded && *result == before[start..end] {
                continue;
            }
            if *target == before[start..end] {
                target.copy_from_slice(result);
                has_changed = true;
                continue;
            }
            let elements = (target.chunks_mut(element_size)).zip(result.chunks(element_size));
            for (start, (target, result)) in (start..).step_by(element_size).zip(elements) {
                if self.was_written(start, result) || before[start..].starts_with(target) {
                    has_changed |= target != result;
                    target.copy_from_slice(result);
                }
            }
        }
        has_changed
    }
}

/// Copies to `target` each element in which `after` differs from `before`, and returns whether
/// that changed it. The three have one length, and `element_size` is a power of two.
pub fn copy_changes(target: &mut [u8], before: &[u8], after: &[u8], element_size: usize) -> bool {
    let snapshot = Snapshot {
        bytes: before,
        uploaded: before.len(),
        blank: [0; 2],
    };
    snapshot.merge(0, target, after, element_size)
}

/// Room for a copy of a tensor.
pub(crate) fn host_memory(len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    (bytes.try_reserve_exact(len).map(|()| bytes)).map_err(|_| {
        let purpose = "the host's copy of an output";
        Error::out_of_memory(purpose, len as u64, "out of host memory")
    })
}

impl Output {
    /// Copies the output from the staging `memory` to where `args` has it.
    pub(crate) fn copy_back(&self, memory: &Allocation, args: &mut Args<'_>) -> Result<()> {
        self.write(args, |target| {
            let Some(snapshot) = &self.snapshot else {
                match memory.device.withheld {
                    Some(_) => poison_output(target),
                    None => self.read(memory, 0, target)?,
                }
                return Ok(true);
            };
            let mut piece = vec![0; target.len().min(PIECE)];
            let mut has_changed = false;
            for (start, target) in (0..).step_by(PIECE).zip(target.chunks_mut(PIECE)) {
                let result = &mut piece[..target.len()];
                self.read(memory, start, result)?;
                has_changed |= snapshot.merge(start, target, result, self.element_size);
            }
            Ok(has_changed)
        })
    }

    /// Copies the output from the staging `memory` to new memory on the host.
    pub(crate) fn collect(self, memory: &Allocation) -> Result<Collected> {
        let mut result = None;
        if memory.device.withheld.is_none() || self.snapshot.is_some() {
            let bytes = result.insert(host_memory(self.len)?);
            bytes.resize(self.len, 0);
            self.read(memory, 0, bytes)?;
        }
        Ok(Collected {
            output: self,
            result,
        })
    }

    /// Fills `bytes` with the run's result from byte `start`. That of a timing-only run is poison.
    fn read(&self, memory: &Allocation, start: usize, bytes: &mut [u8]) -> Result<()> {
        if memory.device.withheld.is_some() {
            fill_with_poison(bytes, start);
            return Ok(());
        }
        memory.read_at(self.offset + start as u64, bytes)
    }

    /// Lets `writer` write the caller's memory. It returns whether it has changed any.
    fn write(
        &self,
        args: &mut Args<'_>,
        mut writer: impl FnMut(&mut [u8]) -> Result<bool>,
    ) -> Result<()> {
        let mut has_changed = false;
        if let Place::Host(data) = &mut args.tensors[self.tensors[0]].place {
            data.write(|target| writer(target).map(|changed| has_changed = changed))?;
        }
        for &index in self.tensors.iter().filter(|_| has_changed) {
            if let Place::Host(Data::Lent(buffer, _)) = &args.tensors[index].place {
                buffer.mark_written()?;
            }
        }
        Ok(())
    }
}

/// An output that waits on the host until the caller asks for it.
#[derive(Debug)]
pub(crate) struct Collected {
    output: Output,
    /// `None` stands for poison.
    result: Option<Vec<u8>>,
}

impl Collected {
    pub(crate) fn deliver(&self, args: &mut Args<'_>, refill: Refill) -> Result<()> {
        let Self { output, result } = self;
        let is_known_refill = refill == Refill::Keep
            && matches!(&args.tensors[output.tensors[0]].place,
                Place::Host(Data::Lent(buffer, _)) if buffer.take_written());
        let label = args.tensors[output.tensors[0]].label;
        output.write(args, |target| {
            let Some(result) = result else {
                poison_output(target);
                return Ok(true);
            };
            let Some(snapshot) = &output.snapshot else {
                target.copy_from_slice(result);
                return Ok(true);
            };
            let refuse = |what: &str| {
                Err(Error::invalid(format_args!(
                    "tensor argument {}{} was {what} while its run was to write it; \
                     wait for a run before changing its outputs",
                    output.tensors[0],
                    label.suffix()
                )))
            };
            let conflicts = || snapshot.conflicts(target, result, output.element_size);
            if refill == Refill::Keep && !snapshot.bytes.starts_with(target) {
                if conflicts().any(|both| both) {
                    return match conflicts().all(|both| both) {
                        true => Ok(false),
                        false => refuse("changed in part"),
                    };
                }
            } else if is_known_refill && conflicts().next().is_some() {
                // Nothing shows which elements the owner wrote.
                return refuse("given values that it already had");
            }
            Ok(snapshot.merge(0, target, result, output.element_size))
        })
    }
}

#[cfg(test)]
mod tests {
    use simpler_abi::POISON;

    use super::*;

    #[test]
    fn an_element_is_the_runs_unless_only_the_host_changed_it() {
        // The run and the host each change every so many elements, or none.
        for (by_run, by_host) in [(3, 5), (3, 0), (0, 5), (0, 0), (1, 1), (2500, 1)] {
            for uploaded in [0, 1500, 3000] {
                let hits = |step: u32, at: u32| step != 0 && at.is_multiple_of(step);
                let words = |value: &dyn Fn(u32) -> u32| {
                    Vec::from_iter((0..3000).flat_map(|at| value(at).to_le_bytes()))
                };
                let staged = |at| if at < uploaded { at } else { 0x7FFA_7FFA };
                // They change different bytes, which must not be mixed.
                let result = |at| staged(at) ^ u32::from(hits(by_run, at));
                let host = |at| at | u32::from(hits(by_host, at)) << 24;
                let wanted = words(&|at| match hits(by_host, at) && !hits(by_run, at) {
                    true => host(at),
                    false => result(at),
                });
                let snapshot = Snapshot {
                    bytes: words(&|at| at),
                    uploaded: 4 * uploaded as usize,
                    blank: POISON,
                };
                let mut target = words(&host);
                let has_changed = snapshot.merge(0, &mut target, &words(&result), 4);
                assert!(target == wanted, "{by_run} {by_host} {uploaded}");
                assert_eq!(has_changed, wanted != words(&host));
            }
        }
    }
}
