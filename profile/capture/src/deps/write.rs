//! Writes `deps.json`.

use std::io::{self, Seek, Write};
use std::path::Path;

use simpler_abi::{DataType, TaskId};

use super::{Arg, Buffer, Deps, Edge, EdgeSource, Reason, SCHEMA_VERSION, Task, View};
use crate::atomic::{self, WriteError};
use crate::json::Emitter;

impl Deps {
    /// Writes the graph to `path`, atomically.
    pub fn write(&self, path: &Path) -> Result<(), WriteError> {
        atomic::write(path, |out| {
            let mut json = self.begin(out);
            self.emit_tasks(&mut json, 0)?;
            self.begin_edges(&mut json)?;
            self.emit_edges(&mut json, 0)?;
            json.raw("]}");
            json.finish()
        })
    }

    /// The same for a graph that `build` adds to, until it returns false. Tasks, edges and views are
    /// forgotten as they come, so memory does not grow with them; edges wait in a file beside `path`.
    pub fn write_as_built(
        mut self,
        path: &Path,
        mut build: impl FnMut(&mut Self) -> io::Result<bool>,
    ) -> Result<(), WriteError> {
        atomic::write(path, |out| {
            let mut waiting = tempfile::tempfile_in(path.parent().unwrap_or(path).join("."))?;
            let (mut json, mut later) = (self.begin(&mut *out), Emitter::new(&mut waiting));
            let (mut tasks, mut edges, mut has_more) = (0, 0, true);
            while has_more {
                has_more = build(&mut self)?;
                self.emit_tasks(&mut json, tasks)?;
                self.emit_edges(&mut later, edges)?;
                tasks += self.tasks.drain(..).len();
                edges += self.edges.drain(..).len();
                self.args.clear();
                self.arg_ends.clear();
                self.views.clear();
            }
            self.begin_edges(&mut json)?;
            json.paste("")?;
            later.raw("]}");
            later.finish()?;
            waiting.rewind()?;
            io::copy(&mut waiting, out).map(drop)
        })
    }

    fn begin<W: Write>(&self, out: W) -> Emitter<W> {
        let mut json = Emitter::new(out);
        json.raw("{\"schema_version\":")
            .int(SCHEMA_VERSION)
            .raw(",");
        self.provenance.emit(&mut json);
        json.raw("\"tasks\":[");
        json
    }

    fn emit_tasks(&self, json: &mut Emitter<impl Write>, earlier: usize) -> io::Result<()> {
        self.tasks.iter().enumerate().try_for_each(|(index, task)| {
            json.raw(if earlier + index == 0 { "\n" } else { ",\n" });
            self.emit_task(json, task, self.args(index));
            json.end_row()
        })
    }

    /// Ends the tasks, and writes all that lies between them and the first edge.
    fn begin_edges(&self, json: &mut Emitter<impl Write>) -> io::Result<()> {
        json.raw("]");
        if let Some(lost) = self.lost_records {
            json.raw(",\n\"lost_records\":").int(lost);
        }
        json.raw(",\n\"tensors\":");
        json.rows(self.buffers(), |json, (tensor_id, buffer)| {
            emit_buffer(json, tensor_id, buffer);
            Ok(())
        })?;
        json.raw(",\n\"edges\":[");
        Ok(())
    }

    fn emit_edges(&self, json: &mut Emitter<impl Write>, earlier: usize) -> io::Result<()> {
        (earlier..).zip(&self.edges).try_for_each(|(index, edge)| {
            json.raw(if index == 0 { "\n" } else { ",\n" });
            self.emit_edge(json, edge);
            json.end_row()
        })
    }

    fn emit_task(&self, json: &mut Emitter<impl Write>, task: &Task, args: &[Arg]) {
        let scope = if task.manual_scope { "manual" } else { "auto" };
        let early = if task.early_dispatch { "true" } else { "false" };
        json.raw("{\"task_id\":").quoted_int(task.id.to_bits());
        json.raw(",\"scope\":\"").raw(scope);
        json.raw("\",\"early_dispatch\":").raw(early);
        json.raw(",\"kernel_ids\":");
        json.ints(task.kernels.map(|id| id.map_or(-1, i64::from)));
        json.raw(",\"block_num\":").int(task.block_num);
        if self.is_join(task.id) {
            json.raw(",\"join\":true");
        }
        json.raw(",\"args\":[");
        for (position, arg) in args.iter().enumerate() {
            json.raw(if position == 0 { "" } else { "," });
            json.raw("{\"idx\":").int(arg.index);
            json.raw(",\"type\":\"").raw(arg.kind.name()).raw("\"");
            if let Some(view) = arg.view {
                emit_view(json, "", self.view(view));
            }
            if arg.creator != TaskId::NONE {
                json.raw(",\"creator\":").quoted_int(arg.creator.to_bits());
            }
            json.raw("}");
        }
        json.raw("]}");
    }

    fn emit_edge(&self, json: &mut Emitter<impl Write>, edge: &Edge) {
        json.raw("{\"pred\":").quoted_int(edge.pred.to_bits());
        json.raw(",\"succ\":").quoted_int(edge.succ.to_bits());
        json.raw(",\"arg\":");
        match edge.source {
            EdgeSource::Explicit => {
                json.raw(r#"-1,"source":"explicit","flags":["wait","retain"]"#);
            }
            EdgeSource::Creator { arg, consumer } => {
                json.int(arg);
                json.raw(r#","source":"creator","flags":["wait","retain"]"#);
                emit_view(json, "consumer_", self.view(consumer));
            }
            EdgeSource::TensorMap {
                reason,
                arg,
                consumer,
                producer,
                covered,
            } => {
                json.int(arg);
                json.raw(r#","source":"tensormap","flags":["wait"],"overlap":"#);
                json.raw(if covered { "\"covered\"" } else { "\"other\"" });
                if reason != Reason::ReadAfterWrite {
                    json.raw(",\"reason\":\"").raw(reason.name()).raw("\"");
                }
                emit_view(json, "consumer_", self.view(consumer));
                emit_geometry(json, "producer_", self.view(producer));
            }
        }
        json.raw("}");
    }
}

fn emit_buffer(json: &mut Emitter<impl Write>, tensor_id: u64, buffer: &Buffer) {
    json.raw("{\"tensor_id\":").quoted_int(tensor_id);
    json.raw(",\"buffer_addr\":").quoted_int(buffer.addr.0);
    json.raw(",\"version\":").int(buffer.version);
    json.raw(",\"dtype\":\"").raw(dtype_name(buffer.dtype));
    json.raw("\",\"buffer_numel\":").quoted_int(buffer.numel);
    json.raw("}");
}

fn emit_view(json: &mut Emitter<impl Write>, prefix: &str, view: View<'_>) {
    json.raw(",\"tensor_id\":").quoted_int(view.tensor_id);
    json.raw(",\"").raw(prefix).raw("dtype\":\"");
    json.raw(dtype_name(view.dtype)).raw("\"");
    emit_geometry(json, prefix, view);
}

fn emit_geometry(json: &mut Emitter<impl Write>, prefix: &str, view: View<'_>) {
    json.raw(",\"").raw(prefix).raw("shape\":");
    json.ints(view.shape.iter().copied());
    json.raw(",\"").raw(prefix).raw("start_offset\":");
    json.quoted_int(view.start_offset);
    json.raw(",\"").raw(prefix).raw("strides\":");
    json.ints(view.strides.iter().copied());
}

fn dtype_name(dtype: Option<DataType>) -> &'static str {
    dtype.map_or("UNKNOWN", DataType::name)
}
