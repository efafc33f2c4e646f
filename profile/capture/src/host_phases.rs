//! `host_phase_records.jsonl`: where the host's time went while it built and uploaded a graph.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::Path;

use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize, Serializer};
use simpler_abi::Nanos;

use crate::atomic::{self, WriteError};
use crate::input::{self, ReadError, invalid_data};
use crate::parse::{self, Wide};

const CLOCK: &str = "host_monotonic_ns";

/// A kind of host work. Those from `SubmitTask` to `BuildDefinition` lie inside `HostOrch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HostPhase {
    /// Staging the arguments.
    Args,
    /// Laying out the arena.
    ArenaBuild,
    /// Reserving the arena on the device.
    StaticArena,
    /// Reserving the heap for outputs.
    GmHeap,
    /// Reserving the memory that the schedulers share.
    SharedMem,
    /// Setting up the orchestrator.
    RuntimeInit,
    /// Running the orchestration.
    HostOrch,
    /// Uploading recorded graphs.
    GraphUpload,
    /// Turning host addresses into the device's.
    Relocate,
    /// Uploading the shared memory.
    SmH2d,
    /// Uploading the arena.
    ArenaH2d,
    /// Closing the host's views of device tensors.
    HostViewClose,
    /// Submitting one task.
    SubmitTask,
    /// Allocating tensors.
    AllocTensors,
    /// Recording one node of a graph.
    RecordNode,
    /// Submitting a recorded graph.
    GraphSubmit,
    /// Building a recorded graph's definition.
    BuildDefinition,
    /// Packing recorded graphs for upload.
    GraphPack,
}

/// Each phase with its name, in the order of the enum.
const PHASES: [(HostPhase, &str); 18] = [
    (HostPhase::Args, "args"),
    (HostPhase::ArenaBuild, "arena_build"),
    (HostPhase::StaticArena, "static_arena"),
    (HostPhase::GmHeap, "gm_heap"),
    (HostPhase::SharedMem, "shared_mem"),
    (HostPhase::RuntimeInit, "runtime_init"),
    (HostPhase::HostOrch, "host_orch"),
    (HostPhase::GraphUpload, "graph_upload"),
    (HostPhase::Relocate, "relocate"),
    (HostPhase::SmH2d, "sm_h2d"),
    (HostPhase::ArenaH2d, "arena_h2d"),
    (HostPhase::HostViewClose, "host_view_close"),
    (HostPhase::SubmitTask, "submit_task"),
    (HostPhase::AllocTensors, "alloc_tensors"),
    (HostPhase::RecordNode, "record_node"),
    (HostPhase::GraphSubmit, "graph_submit"),
    (HostPhase::BuildDefinition, "build_definition"),
    (HostPhase::GraphPack, "graph_pack"),
];

impl HostPhase {
    /// The name that files use.
    pub const fn name(self) -> &'static str {
        PHASES[self as usize].1
    }

    /// Whether it is one step of the orchestration, and so lies inside `HostOrch`.
    pub const fn is_in_orchestration(self) -> bool {
        matches!(
            self,
            Self::SubmitTask
                | Self::AllocTensors
                | Self::RecordNode
                | Self::GraphSubmit
                | Self::BuildDefinition
        )
    }

    fn from_name(name: &str) -> Result<Self, String> {
        if name == "record_in_graph_task" {
            return Ok(Self::RecordNode);
        }
        let found = PHASES.iter().find(|row| row.1 == name).map(|row| row.0);
        found.ok_or_else(|| format!("the host phase {name:?} is unknown"))
    }
}

impl Serialize for HostPhase {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for HostPhase {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse::word(deserializer, Self::from_name)?.map_err(de::Error::custom)
    }
}

/// One interval of host work, on the host's monotonic clock. Readers need `start <= end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Record", into = "Record")]
pub struct HostPhaseRecord {
    /// The kind of work.
    pub phase: HostPhase,
    /// It began.
    pub start: Nanos,
    /// It ended.
    pub end: Nanos,
    /// The bytes of an upload, or the id of the task that was submitted.
    pub detail: u64,
    /// The thread that did it.
    pub tid: u32,
}

/// The host's work before one run. `pid` and `inv` tie it to a `chip.run.bind` span in the log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Line")]
pub struct BindPass {
    /// The process.
    pub pid: u32,
    /// The invocation within it.
    pub inv: u64,
    /// How many records were lost.
    pub dropped: u64,
    /// In any order. The file has them by start.
    pub records: Vec<HostPhaseRecord>,
}

impl BindPass {
    /// Replaces the file at `path` with this pass, atomically.
    pub fn write(&self, path: &Path) -> Result<(), WriteError> {
        atomic::write(path, |out| self.write_line(out))
    }

    /// Adds this pass to the file at `path` in one write, so that processes can share the file.
    pub fn append(&self, path: &Path) -> io::Result<()> {
        let mut line = Vec::new();
        self.write_line(&mut line)?;
        File::options()
            .append(true)
            .create(true)
            .open(path)?
            .write_all(&line)
    }

    fn write_line(&self, out: &mut impl Write) -> io::Result<()> {
        let mut line = Line {
            pid: self.pid,
            inv: self.inv,
            clock: CLOCK.to_owned(),
            dropped: self.dropped,
            records: self.records.clone(),
        };
        line.records.sort_by_key(|record| record.start);
        serde_json::to_writer(&mut *out, &line)?;
        out.write_all(b"\n")
    }

    /// Reads every pass in a file, in the file's order.
    pub fn read_all(path: &Path) -> Result<Vec<Self>, ReadError> {
        match Self::read_up_to_a_cut(path)? {
            (passes, None) => Ok(passes),
            (_, Some(cut)) => Err(cut),
        }
    }

    /// As [`read_all`](Self::read_all), but a last pass that is cut short, as a writer that died
    /// leaves it, does not cost the others. The error for it comes with them.
    pub fn read_up_to_a_cut(path: &Path) -> Result<(Vec<Self>, Option<ReadError>), ReadError> {
        let named = |cause| ReadError::new(path, cause);
        let text = File::open(path).and_then(input::decode).map_err(named)?;
        let mut passes = Vec::new();
        for pass in serde_json::Deserializer::from_reader(BufReader::new(text)).into_iter() {
            match pass {
                Ok(pass) => passes.push(pass),
                Err(error) if error.is_eof() && !passes.is_empty() => {
                    return Ok((passes, Some(named(parse::explain(error)))));
                }
                Err(error) => return Err(named(parse::explain(error))),
            }
        }
        if passes.is_empty() {
            return Err(named(invalid_data("it is empty")));
        }
        Ok((passes, None))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "a bind pass, as one JSON object a line")]
struct Line {
    pid: u32,
    inv: u64,
    clock: String,
    dropped: u64,
    records: Vec<HostPhaseRecord>,
}

impl TryFrom<Line> for BindPass {
    type Error = String;

    fn try_from(line: Line) -> Result<Self, String> {
        if line.clock != CLOCK {
            return Err(format!("the clock is {:?}, not {CLOCK:?}", line.clock));
        }
        Ok(Self {
            pid: line.pid,
            inv: line.inv,
            dropped: line.dropped,
            records: line.records,
        })
    }
}

#[derive(Serialize, Deserialize)]
struct Record {
    phase: HostPhase,
    start_ns: u64,
    end_ns: u64,
    detail: Wide,
    tid: u32,
}

impl From<HostPhaseRecord> for Record {
    fn from(record: HostPhaseRecord) -> Self {
        Self {
            phase: record.phase,
            start_ns: record.start.0,
            end_ns: record.end.0,
            detail: Wide(record.detail),
            tid: record.tid,
        }
    }
}

impl TryFrom<Record> for HostPhaseRecord {
    type Error = String;

    fn try_from(record: Record) -> Result<Self, String> {
        parse::forward(record.start_ns, record.end_ns, || record.phase.name())?;
        Ok(Self {
            phase: record.phase,
            start: Nanos(record.start_ns),
            end: Nanos(record.end_ns),
            detail: record.detail.0,
            tid: record.tid,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trials::{read_bytes, written};

    const LINE: &str = concat!(
        r#"{"pid":310,"inv":1,"clock":"host_monotonic_ns","dropped":2,"records":["#,
        r#"{"phase":"host_orch","start_ns":0,"end_ns":9,"detail":3,"tid":311},"#,
        r#"{"phase":"record_node","start_ns":5,"end_ns":9,"detail":3,"tid":311}]}"#,
        "\n"
    );

    fn pass(records: impl IntoIterator<Item = (HostPhase, u64)>) -> BindPass {
        let record = |(phase, start)| HostPhaseRecord {
            phase,
            start: Nanos(start),
            end: Nanos(9),
            detail: 3,
            tid: 311,
        };
        BindPass {
            pid: 310,
            inv: 1,
            dropped: 2,
            records: records.into_iter().map(record).collect(),
        }
    }

    fn read(text: &str) -> Result<Vec<BindPass>, ReadError> {
        read_bytes(text.as_bytes(), BindPass::read_all)
    }

    #[test]
    fn a_pass_is_one_line_with_its_records_by_start() {
        let pass = pass([(HostPhase::RecordNode, 5), (HostPhase::HostOrch, 0)]);
        assert_eq!(written(|path| pass.write(path)), LINE);
    }

    #[test]
    fn every_line_phase_and_spelling_is_read() {
        let all = pass(PHASES.map(|(phase, _)| (phase, 1)));
        let other = LINE.replace("record_node", "record_in_graph_task");
        let text = format!("{}\r\n{other}", written(|path| all.write(path)));
        let second = pass([(HostPhase::HostOrch, 0), (HostPhase::RecordNode, 5)]);
        assert_eq!(read(&text).unwrap(), [all, second]);
    }

    #[test]
    fn a_cut_last_line_need_not_cost_the_others() {
        let text = LINE.to_owned() + &LINE[..100];
        let (passes, cut) = read_bytes(text.as_bytes(), BindPass::read_up_to_a_cut).unwrap();
        assert_eq!(passes, read(LINE).unwrap());
        assert!(cut.unwrap().to_string().contains("at line 2"));
    }

    #[test]
    fn a_bad_line_is_refused_with_its_cause() {
        for (from, to, expected) in [
            ("host_monotonic_ns", "wall", "the clock is \"wall\""),
            ("host_orch", "nap", "\"nap\" is unknown at line 2"),
            (
                ":5,",
                ":10,",
                "record_node ends at 9, before its start at 10",
            ),
            ("]}\n", "", "cut short"),
        ] {
            let error = read(&(LINE.to_owned() + &LINE.replace(from, to))).unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
        }
        assert!(read("\n").unwrap_err().to_string().contains("it is empty"));
    }
}
