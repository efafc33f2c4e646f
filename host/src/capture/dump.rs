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
    pub(super) fn write_dump(&mut self, path: &Path, provenance: Provenance) -> Result<u64> {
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
            cut_short += u64::from(awaited > 0);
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
