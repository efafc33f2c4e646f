//! Finds the counter lines whatever surrounds them, and sorts them into runs.

use std::io::{self, BufRead, BufReader, Read};

use rustc_hash::{FxHashMap, FxHashSet};

use super::line::{self, Fact, Line};
use super::{DeviceLog, Mention, Phase, Role, Run, Sign, errors};
use crate::input;
use crate::log::{ColourFilter, Occurrences};

/// A longer line is read in pieces.
const LINE_BYTES: u64 = 1 << 20;
const QUOTED_CHARS: usize = 300;

impl DeviceLog {
    /// Reads a log in the simulator's layout or CANN's. It may be gzipped, in UTF-16 or coloured.
    pub fn read(log: impl Read) -> io::Result<Self> {
        let mut text = BufReader::new(input::decode(log)?);
        let mut reader = Reader {
            number: 1,
            ..Reader::default()
        };
        let mut bytes = Vec::new();
        loop {
            bytes.clear();
            match text.by_ref().take(LINE_BYTES).read_until(b'\n', &mut bytes) {
                Ok(0) => return Ok(reader.log),
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    return Ok(Self {
                        ends_early: true,
                        ..reader.log
                    });
                }
                Err(error) => return Err(error),
            }
            ColourFilter::default().strip(&mut bytes, 0);
            let lines = String::from_utf8_lossy(&bytes);
            // Carriage returns count as line ends only where there is no other kind.
            let is_whole = bytes.ends_with(b"\n");
            for line in lines.split_inclusive('\r') {
                reader.take(line.trim());
                reader.number += u64::from(!is_whole && line.ends_with('\r'));
            }
            reader.number += u64::from(is_whole);
        }
    }
}

#[derive(Default)]
struct Reader {
    log: DeviceLog,
    number: u64,
    /// That of the latest line in CANN's layout, as a message may follow on a line of its own.
    pid: Option<u32>,
    latest: FxHashMap<Option<u32>, Latest>,
    /// Whether the line before was the first with no sign but its level.
    may_continue: bool,
}

/// A process's latest run.
struct Latest {
    index: usize,
    said: FxHashSet<(Role, u32, &'static str)>,
}

impl Reader {
    fn take(&mut self, line: &str) {
        if line.is_empty() {
            return;
        }
        self.pid = cann_pid(line).or(self.pid);
        self.note_errors(line);
        for piece in line.split("Thread").skip(1) {
            if let Some((thread, rest)) = piece.split_once(':')
                && let Ok(thread) = thread.trim().parse()
                && let Some(line) = rest.split(['"', '\\']).next().and_then(line::parse)
            {
                self.count(thread, line);
            }
        }
        if let Some((_, rest)) = line.split_once("total submitted tasks =")
            && let Some((count, _)) = rest.split_once(',')
            && let Some(latest) = self.latest.get(&self.pid)
        {
            self.log.runs[latest.index].submitted = count.trim().parse().ok();
        }
    }

    fn note_errors(&mut self, line: &str) {
        let quote = || line.chars().take(QUOTED_CHARS);
        if std::mem::take(&mut self.may_continue)
            && line.starts_with('"')
            && let Some(mention) = self.log.errors.last_mut()
        {
            mention.text.extend([' '].into_iter().chain(quote()));
        }
        for sign in errors::signs(line) {
            match self.log.errors.iter_mut().find(|it| it.sign == sign) {
                Some(mention) => mention.lines.count += 1,
                None => {
                    let lines = Occurrences {
                        count: 1,
                        first_line: self.number,
                    };
                    self.log.errors.push(Mention {
                        sign,
                        lines,
                        text: quote().collect(),
                    });
                    self.may_continue = sign == Sign::Level;
                }
            }
        }
    }

    fn count(&mut self, number: u32, Line { role, label, fact }: Line) {
        let is_part = matches!(fact, Some(Fact::Phase { is_part: true, .. }));
        let Some(fact) = fact else {
            let none_yet = Occurrences {
                count: 0,
                first_line: self.number,
            };
            self.log.damaged.get_or_insert(none_yet).count += 1;
            return;
        };
        let run = self.run_of((!is_part).then_some((role, number, label)));
        let thread = run.threads.entry((role, number)).or_default();
        match fact {
            Fact::Totals { tasks, time, loops } => {
                thread.tasks.get_or_insert(tasks);
                thread.total_ns.get_or_insert(time);
                thread.loops = thread.loops.or(loops);
            }
            Fact::Window { time, timed_out } => {
                (thread.elapsed_ns, thread.timed_out) = (Some(time), timed_out)
            }
            Fact::TensorMap(counts) => thread
                .tensor_map
                .extend(counts.map(|(name, count)| (name.to_owned(), count))),
            Fact::Phase { time, counts, .. } => {
                let latest = thread
                    .phases
                    .last()
                    .and_then(|it| it.name.split('.').next());
                let name = match is_part {
                    true => format!("{}.{label}", latest.unwrap_or("?")),
                    false => label.to_owned(),
                };
                thread.phases.push(Phase {
                    name,
                    time_ns: time,
                    counts,
                });
            }
        }
    }

    /// The current process's latest run, or a new one if that has had this line already.
    fn run_of(&mut self, line: Option<(Role, u32, &'static str)>) -> &mut Run {
        let runs = &mut self.log.runs;
        let fresh = || Latest {
            index: runs.len(),
            said: line.into_iter().collect(),
        };
        let latest = self.latest.entry(self.pid).and_modify(|latest| {
            if line.is_some_and(|line| !latest.said.insert(line)) {
                *latest = fresh();
            }
        });
        let index = latest.or_insert_with(fresh).index;
        if index == runs.len() {
            runs.push(Run {
                first_line: self.number,
                pid: self.pid,
                ..Run::default()
            });
        }
        &mut runs[index]
    }
}

/// The process in a prefix such as `[INFO] AICPU(4312,aicpu_scheduler):`.
fn cann_pid(line: &str) -> Option<u32> {
    let (module, process) = line.split_once("):")?.0.split_once('(')?;
    let pid = process.split_once(',')?.0.parse().ok();
    pid.filter(|_| module.ends_with(|c: char| c.is_ascii_uppercase()))
}
