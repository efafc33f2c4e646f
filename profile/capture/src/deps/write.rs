//! Writes `deps.json`, one row a line.
//!
//! A graph may come in parts, so that memory does not grow with it. While the caller makes the next
//! part, one thread writes the tasks of the last, and another writes its edges to a scratch file.

use std::borrow::{Borrow, Cow};
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::{panic, thread};

use rustc_hash::FxHashMap;
use serde::Serialize;
use simpler_abi::TaskId;

use super::rows::{ArgRow, BufferRow, EdgeRow, Id, Overlap, Scope, Source, TaskRow, TypeName};
use super::views::Dims;
use super::{Arg, Buffer, Deps, Edge, EdgeSource, Reason, SCHEMA_VERSION, TextId};
use crate::Provenance;
use crate::atomic::{self, WriteError};

/// Parts that may wait for each writing thread.
const WAITING_PARTS: usize = 2;
const SCRATCH_BUFFER_BYTES: usize = 256 << 10;
const EDGES: &[u8] = b",\n\"edges\":[";
const END: &[u8] = b"]}\n";
/// How many texts of edges are remembered at a time.
const REMEMBERED_EDGES: usize = 4096;

#[derive(Serialize)]
struct Header<'a> {
    schema_version: u64,
    #[serde(flatten)]
    provenance: &'a Provenance,
}

/// Writes the items of one array.
struct Rows<W> {
    out: W,
    separator: &'static [u8],
}

impl<W: Write> Rows<W> {
    fn new(out: W) -> Self {
        Self {
            out,
            separator: b"\n",
        }
    }

    fn push(&mut self, row: &impl Serialize) -> io::Result<()> {
        self.out.write_all(self.separator)?;
        self.separator = b",\n";
        Ok(serde_json::to_writer(&mut self.out, row)?)
    }

    fn push_edge(&mut self, edge: &Edge, rest: &[u8]) -> io::Result<()> {
        self.out.write_all(self.separator)?;
        self.separator = b",\n";
        for (before, task) in [("{\"pred\":\"", edge.pred), ("\",\"succ\":\"", edge.succ)] {
            self.out.write_all(before.as_bytes())?;
            self.out
                .write_all(itoa::Buffer::new().format(task.to_bits()).as_bytes())?;
        }
        self.out.write_all(rest)
    }
}

impl Deps {
    /// Writes the graph to `path`, atomically.
    pub fn write(&self, path: &Path) -> Result<(), WriteError> {
        atomic::write(path, |out| {
            write_tasks(out, &self.provenance, [Arc::new(self)])?;
            out.write_all(EDGES)?;
            write_edges(&mut *out, [Arc::new(self)])?;
            out.write_all(END)
        })
    }

    /// The same for the graph that `parts` make up, in order. Its lost records are the sum of theirs.
    pub fn write_parts<P: Borrow<Self> + Send + Sync>(
        path: &Path,
        provenance: &Provenance,
        parts: impl IntoIterator<Item = io::Result<P>>,
    ) -> Result<(), WriteError> {
        atomic::write(path, |out| {
            let mut scratch = tempfile::tempfile_in(path.parent().unwrap_or(path).join("."))?;
            thread::scope(|scope| {
                let (to_tasks, for_tasks) = mpsc::sync_channel::<Arc<P>>(WAITING_PARTS);
                let (to_edges, for_edges) = mpsc::sync_channel::<Arc<P>>(WAITING_PARTS);
                let thread = || thread::Builder::new().name("simpler-deps".into());
                let tasks =
                    thread().spawn_scoped(scope, || write_tasks(out, provenance, for_tasks))?;
                let edges = thread().spawn_scoped(scope, || write_edges(&scratch, for_edges))?;
                for part in parts {
                    let part = Arc::new(part?);
                    // A thread that has gone has an error to tell.
                    if to_tasks.send(Arc::clone(&part)).is_err() || to_edges.send(part).is_err() {
                        break;
                    }
                }
                drop((to_tasks, to_edges));
                let results = [tasks, edges].map(|thread| thread.join());
                (results.into_iter())
                    .try_for_each(|it| it.unwrap_or_else(|it| panic::resume_unwind(it)))
            })?;
            out.write_all(EDGES)?;
            scratch.rewind()?;
            io::copy(&mut scratch, out)?;
            out.write_all(END)
        })
    }

    fn text_row(&self, id: Option<TextId>) -> Option<Cow<'_, str>> {
        id.map(|id| self.text(id).into())
    }

    fn task_row(&self, index: usize) -> TaskRow<'_> {
        let task = &self.tasks[index];
        TaskRow {
            task_id: Id(task.id.to_bits()),
            scope: Some(match task.manual_scope {
                true => Scope::Manual,
                false => Scope::Auto,
            }),
            early_dispatch: Some(task.early_dispatch),
            kernel_ids: task.kernels.map(|id| id.map_or(-1, i64::from)),
            block_num: Some(task.block_num),
            sync_start: task.sync_start,
            join: self.is_join(task.id),
            label: self.text_row(task.label),
            site: self.text_row(task.site),
            args: self.args(index).iter().map(|it| self.arg_row(it)).collect(),
        }
    }

    fn arg_row(&self, arg: &Arg) -> ArgRow<'_> {
        let view = arg.view.map(|id| self.view(id));
        ArgRow {
            idx: arg.index,
            kind: arg.kind,
            label: self.text_row(arg.label),
            tensor_id: view.map(|it| Id(it.tensor_id)),
            dtype: view.map(|it| TypeName(it.dtype)),
            shape: view.map(|it| dims(it.shape)),
            start_offset: view.map(|it| Id(it.start_offset)),
            strides: view.map(|it| dims(it.strides)),
            creator: (arg.creator != TaskId::NONE).then_some(Id(arg.creator.to_bits())),
        }
    }

    fn buffer_row(&self, tensor_id: u64, buffer: &Buffer) -> BufferRow<'_> {
        BufferRow {
            tensor_id: Id(tensor_id),
            buffer_addr: Id(buffer.addr.0),
            version: buffer.version,
            dtype: TypeName(buffer.dtype),
            buffer_numel: Id(buffer.numel),
            label: self.text_row(buffer.label),
        }
    }

    /// All of an edge but its tasks.
    fn edge_key(&self, edge: &Edge) -> impl Eq + Hash + use<> {
        let view = |id| Some(self.views.stored(id));
        match edge.source {
            EdgeSource::Explicit => (0, None, None, None),
            EdgeSource::Creator { arg, consumer } => (arg, view(consumer), None, None),
            EdgeSource::TensorMap {
                reason,
                arg,
                consumer,
                producer,
                covered,
            } => (
                arg,
                view(consumer),
                view(producer),
                Some((reason as u8, covered)),
            ),
        }
    }

    /// The edge's row, from the quote that closes `succ`.
    fn edge_text_after_tasks(&self, edge: &Edge) -> io::Result<Vec<u8>> {
        let mut text = Vec::with_capacity(512);
        let mut row = self.edge_row(edge);
        row.pred = Id(0);
        row.succ = Id(0);
        serde_json::to_writer(&mut text, &row)?;
        text.drain(..r#"{"pred":"0","succ":"0"#.len());
        Ok(text)
    }

    fn edge_row(&self, edge: &Edge) -> EdgeRow {
        let (source, used) = match edge.source {
            EdgeSource::Explicit => (Source::Explicit, None),
            EdgeSource::Creator { arg, consumer } => (Source::Creator, Some((arg, consumer))),
            EdgeSource::TensorMap { arg, consumer, .. } => {
                (Source::Tensormap, Some((arg, consumer)))
            }
        };
        let consumer = used.map(|(_, view)| self.view(view));
        let mut row = EdgeRow {
            pred: Id(edge.pred.to_bits()),
            succ: Id(edge.succ.to_bits()),
            arg: Some(used.map_or(-1, |(arg, _)| arg.into())),
            source,
            flags: &["wait", "retain"],
            overlap: None,
            reason: None,
            tensor_id: consumer.map(|it| Id(it.tensor_id)),
            consumer_dtype: consumer.map(|it| TypeName(it.dtype)),
            consumer_shape: consumer.map(|it| dims(it.shape)),
            consumer_start_offset: consumer.map(|it| Id(it.start_offset)),
            consumer_strides: consumer.map(|it| dims(it.strides)),
            producer_shape: None,
            producer_start_offset: None,
            producer_strides: None,
        };
        if let EdgeSource::TensorMap {
            reason,
            producer,
            covered,
            ..
        } = edge.source
        {
            let producer = self.view(producer);
            row.flags = &["wait"];
            row.overlap = Some(match covered {
                true => Overlap::Covered,
                false => Overlap::Other,
            });
            row.reason = Some(reason).filter(|it| *it != Reason::ReadAfterWrite);
            row.producer_shape = Some(dims(producer.shape));
            row.producer_start_offset = Some(Id(producer.start_offset));
            row.producer_strides = Some(dims(producer.strides));
        }
        row
    }
}

fn dims(numbers: &[u32]) -> Dims {
    numbers.iter().copied().collect()
}

/// Writes all of the file that comes before the edges.
fn write_tasks(
    out: &mut impl Write,
    provenance: &Provenance,
    parts: impl IntoIterator<Item = Arc<impl Borrow<Deps>>>,
) -> io::Result<()> {
    let header = serde_json::to_vec(&Header {
        schema_version: SCHEMA_VERSION,
        provenance,
    })?;
    out.write_all(header.strip_suffix(b"}").unwrap_or_default())?;
    out.write_all(b",\"tasks\":[")?;
    let mut rows = Rows::new(&mut *out);
    // The buffers and the lost records of all parts.
    let mut whole = Deps::default();
    for part in parts {
        let part: &Deps = (*part).borrow();
        (0..part.tasks.len()).try_for_each(|index| rows.push(&part.task_row(index)))?;
        for (tensor_id, buffer) in part.buffers() {
            let label = buffer.label.map(|id| whole.add_text(part.text(id)));
            whole
                .views
                .add_buffer(tensor_id, Buffer { label, ..*buffer });
        }
        if let Some(lost) = part.lost_records {
            *whole.lost_records.get_or_insert(0) += lost;
        }
    }
    out.write_all(b"]")?;
    if let Some(lost) = whole.lost_records {
        write!(out, ",\n\"lost_records\":{lost}")?;
    }
    out.write_all(b",\n\"tensors\":[")?;
    let mut rows = Rows::new(&mut *out);
    (whole.buffers()).try_for_each(|(id, buffer)| rows.push(&whole.buffer_row(id, buffer)))?;
    out.write_all(b"]")
}

fn write_edges(
    out: impl Write,
    parts: impl IntoIterator<Item = Arc<impl Borrow<Deps>>>,
) -> io::Result<()> {
    let mut rows = Rows::new(BufWriter::with_capacity(SCRATCH_BUFFER_BYTES, out));
    for part in parts {
        let part: &Deps = (*part).borrow();
        // Edges are most of the file, and in a loop they differ only in their two tasks.
        let mut rests = FxHashMap::default();
        for edge in &part.edges {
            if rests.len() == REMEMBERED_EDGES {
                rests.clear();
            }
            let rest = match rests.entry(part.edge_key(edge)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(part.edge_text_after_tasks(edge)?),
            };
            rows.push_edge(edge, rest)?;
        }
    }
    rows.out.flush()
}
