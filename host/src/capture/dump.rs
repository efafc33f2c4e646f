//! From the schedulers' dump records to `args_dump/`.

use std::path::Path;

use simpler_abi::record::{DumpHead, DumpRecord};
use simpler_abi::{Access, Cycles, TaskId};
use simpler_capture::Provenance;
use simpler_capture::args_dump::{Entry, Stage, Writer};
use zerocopy::FromBytes;

use super::Capture;
use super::folder::unwritable;
use crate::{Error, Result};

impl Capture {
    /// Writes the dump, which is at `path`, and returns how many arguments it lacks or has cut short.
    /// One that the run's own failure interrupted is marked in the dump, but no record of it was lost.
    pub(super) fn write_dump(
        &mut self,
        path: &Path,
        provenance: Provenance,
        has_failed: bool,
    ) -> Result<u64> {
        let mut writer = Writer::create(&self.folder, self.run.dump_level, provenance)?;
        let dropped = self.dispatchers.iter().map(|it| it.dump.lost()).sum();
        let mut cut_short = 0;
        for dispatcher in &mut self.dispatchers {
            let mut awaited = 0;
            for record in dispatcher.dump.take() {
                let DumpRecord { len, bytes } = record.map_err(unwritable(path))?;
                if len == 0 {
                    let entry = entry(&bytes)
                        .ok_or_else(|| Error::device("the args dump has a corrupt record"))?;
                    cut_short += u64::from(std::mem::replace(&mut awaited, entry.bin_size) > 0);
                    writer.begin(entry);
                } else {
                    writer.append(&bytes[..bytes.len().min(len as usize)])?;
                    awaited = awaited.saturating_sub(len);
                }
            }
            cut_short += u64::from(awaited > 0 && !has_failed);
        }
        Ok(writer.finish(dropped).map(|_| dropped + cut_short)?)
    }
}

fn entry(bytes: &[u8]) -> Option<Entry> {
    let (head, _) = DumpHead::read_from_prefix(bytes).ok()?;
    let mut entry = argument(&head)?;
    entry.taken_at = Some(Cycles(head.taken_at));
    Some(entry)
}

fn argument(head: &DumpHead) -> Option<Entry> {
    let task = TaskId::from_bits(head.task);
    if head.tensor.lengths().is_empty() {
        return Some(Entry::scalar(task, head.form, head.index, head.scalar));
    }
    let access = Access::from_code(head.tensor.access).filter(|_| head.tensor.is_consistent())?;
    let stage = if head.is_after == 0 {
        Stage::Before
    } else {
        Stage::After
    };
    let entry = Entry::tensor(task, head.form, head.index, access, stage, &head.tensor);
    Some(if head.payload == 0 {
        entry.without_payload()
    } else {
        entry
    })
}

#[cfg(test)]
mod tests {
    use simpler_abi::{DataType, RunDescription, TensorDescriptor};
    use simpler_capture::args_dump::Dump;
    use zerocopy::{FromZeros, IntoBytes};

    use super::*;
    use crate::CallConfig;
    use crate::capture::Dispatcher;

    #[test]
    fn the_tensor_that_a_failure_interrupts_is_marked_but_not_counted_as_lost() {
        let head = DumpHead {
            tensor: TensorDescriptor::contiguous(DataType::Uint8, &[8]).unwrap(),
            payload: 8,
            ..DumpHead::new_zeroed()
        };
        let mut record = DumpRecord::new_zeroed();
        head.write_to_prefix(&mut record.bytes).unwrap();
        // No payload follows any head. Only the last can be the failure's doing.
        for (heads, has_failed, lost) in [(1, false, 1), (1, true, 0), (2, true, 1)] {
            let folder = tempfile::tempdir().unwrap();
            let run = RunDescription {
                dump_level: 2,
                ..RunDescription::MINIMAL
            };
            let mut capture = Capture::new(run, &CallConfig::default(), 1);
            capture.folder = folder.path().into();
            capture.dispatchers.push(Dispatcher::new(0));
            capture.dispatchers[0].dump.recent = vec![record; heads];
            let provenance = Provenance::new("host_build_graph", "a2a3sim", "wall");
            let written = capture.write_dump(folder.path(), provenance, has_failed);
            assert_eq!(written.unwrap(), lost);
            let entries = Dump::read(folder.path()).unwrap().entries;
            assert_eq!(entries.iter().filter(|it| it.truncated).count(), heads);
        }
    }
}
