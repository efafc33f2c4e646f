//! An args dump as text: its listing, a comparison of two, and one argument's values.

use std::fmt::{self, Display};
use std::io::{self, Write};

use simpler_abi::DataType;
use simpler_capture::args_dump::{Entry, Role};

use crate::passes::dump_viewer::{
    Change, Diff, Listing, Number, Order, Side, TaskDiff, coordinates, elements, general, hex,
    is_small_float, short,
};
use crate::render::text::Align::{Left, Right};
use crate::render::text::{Printable, Table, counted};

impl Listing {
    pub(crate) fn table(&self) -> Table {
        let mut table = Table::new([
            ("idx", Right),
            ("task", Left),
            ("kernel", Left),
            ("stage", Left),
            ("role", Left),
            ("arg", Right),
            ("dtype", Left),
            ("shape", Left),
            ("bytes", Right),
            ("min", Right),
            ("max", Right),
            ("NaN", Right),
            ("Inf", Right),
            ("note", Left),
        ]);
        for row in &self.args {
            let summary = row.summary.as_ref();
            table.row(&[
                &row.index,
                &row.task,
                &titled(row.label.as_deref(), &row.kernels),
                &short(row.stage),
                &row.role,
                &row.arg_index,
                &row.dtype,
                &format_args!("{:?}", row.shape),
                &row.bytes,
                &or_dash(summary.and_then(|it| it.min)),
                &or_dash(summary.and_then(|it| it.max)),
                &or_dash(summary.map(|it| it.nan)),
                &or_dash(summary.map(|it| it.inf)),
                &fmt::from_fn(|f| match row.value {
                    Some(value) => write!(f, "= {value}"),
                    None => {
                        let notes = row.tensor_label.as_deref().into_iter().chain(row.missing);
                        f.write_str(&Vec::from_iter(notes).join(", "))
                    }
                }),
            ]);
        }
        table
    }
}

impl Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = counted(self.total_args, "argument");
        writeln!(f, "{}{} of {total}", self.table(), self.args.len())
    }
}

fn or_dash(value: Option<impl Display>) -> impl Display {
    fmt::from_fn(move |f| match &value {
        Some(value) => value.fmt(f),
        None => f.write_str("-"),
    })
}

/// Such as `lm_head (gemm)`.
fn titled(label: Option<&str>, kernels: &str) -> String {
    label.map_or_else(
        || kernels.to_owned(),
        |label| format!("{label} ({kernels})"),
    )
}

impl Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = match self.order {
            Order::Submission => "in submission order",
            Order::Completion => "in order of completion",
        };
        let wrong = || (self.differing.iter()).filter(|it| it.outputs == Side::Different);
        match (wrong().next(), self.differing.first()) {
            (Some(task), _) => write!(f, "First task whose output differs, {order}: {task}")?,
            (_, Some(task)) => write!(f, "First task whose input differs, {order}: {task}")?,
            _ => {}
        }
        let tasks = counted(self.tasks, "task");
        match wrong().count() {
            0 => writeln!(f, "No output differs in {tasks}.")?,
            count => {
                let origins = wrong().filter(|it| it.inputs == Side::Equal).count();
                writeln!(
                    f,
                    "Outputs differ in {count} of {tasks}, {origins} with equal inputs."
                )?;
            }
        }
        let different: usize = self.differing.iter().map(|it| it.args.len()).sum();
        writeln!(
            f,
            "Arguments: {} equal, {different} different, {} without values, {} in one dump only.",
            self.equal_args, self.unknown_args, self.unmatched_args
        )
    }
}

impl Display for TaskDiff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = self
            .label
            .as_ref()
            .map_or(String::new(), |it| format!(" {it}"));
        writeln!(
            f,
            "{}{} ({})",
            self.task,
            Printable(label),
            Printable(&self.kernels)
        )?;
        for arg in &self.args {
            writeln!(f, "  arg {} {}: {}", arg.arg_index, arg.stage, arg.change)?;
        }
        f.write_str(match self.inputs {
            Side::Equal => "Its inputs are equal, so the difference arose in this task.\n",
            Side::Different => "Its inputs differ, so the difference arose before it.\n",
            Side::Unknown => "The dumps do not hold enough to say that its inputs are equal.\n",
        })
    }
}

impl Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Form { this, other } => write!(f, "{this} against {other}"),
            Self::Scalar { this, other } => write!(f, "{this} against {other}"),
            Self::Values {
                differing,
                compared,
                first_at,
                this,
                other,
                largest_difference,
            } => {
                write!(f, "{differing} of {compared} elements")?;
                if let Some(largest) = largest_difference {
                    write!(f, ", by up to {}", general(*largest, 6))?;
                }
                write!(f, "; first at {first_at:?}: {this} against {other}")
            }
        }
    }
}

pub(crate) fn file_stem(entry: &Entry) -> String {
    let role = match entry.role {
        Role::Input => "in",
        Role::Output => "out",
        Role::Inout => "inout",
    };
    format!(
        "task_{}_{}_{role}{}",
        hex(entry.task),
        short(entry.stage),
        entry.index
    )
}

pub(crate) fn write_text(out: &mut impl Write, entry: &Entry, payload: &[u8]) -> io::Result<()> {
    let header: [(&str, &dyn Display); 10] = [
        ("task_id", &hex(entry.task)),
        ("role", &entry.role.name()),
        ("stage", &entry.stage.name()),
        ("arg_index", &entry.index),
        ("dtype", &entry.dtype),
        ("kind", &entry.kind()),
        ("is_contiguous", &python_bool(entry.is_contiguous())),
        ("shape", &format_args!("{:?}", entry.shape)),
        ("strides", &format_args!("{:?}", entry.strides)),
        ("start_offset", &entry.start_offset),
    ];
    for (key, value) in header {
        writeln!(out, "# {key}: {value}")?;
    }
    if entry.overwritten {
        return writeln!(out, "# DATA OVERWRITTEN before it reached the host");
    }
    if entry.truncated {
        let held = entry.bin_size;
        let whole = entry.whole_size();
        writeln!(out, "# DATA TRUNCATED to {held} of {whole} bytes")?;
    }
    match entry.scalar {
        Some(bits) if entry.dtype == DataType::Bool => writeln!(out, "# value: {}", bits != 0),
        Some(bits) => writeln!(out, "# value: {}", Number::of(entry.dtype, bits)),
        None if payload.is_empty() => writeln!(out, "# (no data)"),
        None => write_values(out, entry, payload),
    }
}

/// Values are spelled again for each pass, since their text is many times their size.
fn write_values(out: &mut impl Write, entry: &Entry, payload: &[u8]) -> io::Result<()> {
    let values = || (0..).zip(elements(entry.dtype, payload).map(|it| spell(entry.dtype, it)));
    let width = values().map(|(_, text)| text.len()).max().unwrap_or(0);
    let row = entry.shape.last().map_or(1, |&length| u64::from(length));
    write!(out, "\n# Overview:")?;
    for (flat, text) in values() {
        let gap = if flat % row == 0 { '\n' } else { ' ' };
        write!(out, "{gap}{text:>width$}")?;
    }
    writeln!(out, "\n\n# Detail:")?;
    values()
        .try_for_each(|(flat, text)| writeln!(out, "{:?} {text}", coordinates(flat, &entry.shape)))
}

fn spell(dtype: DataType, bits: u64) -> String {
    match (dtype, Number::of(dtype, bits)) {
        _ if is_small_float(dtype) => format!("{bits:#04x}"),
        (DataType::Bool, _) => python_bool(bits != 0).to_owned(),
        (DataType::Bfloat16, Number::Float(value)) => general(value.into(), 3),
        (DataType::Float16, Number::Float(value)) => general(value.into(), 4),
        (_, Number::Float(value)) => general(value.into(), 6),
        (_, integer) => integer.to_string(),
    }
}

fn python_bool(value: bool) -> &'static str {
    if value { "True" } else { "False" }
}
