//! One argument, rebuilt. A tensor gets a buffer of its own, with the view where the dump had it.

use std::fmt;

use anyhow::{Context, Result, ensure};
use simpler_abi::{ByteSize, TensorDescriptor};
use simpler_capture::args_dump::{Dump, Entry, Stage};

use crate::case::scene::bits;

/// More than any chip's memory.
const MOST_BYTES: ByteSize = ByteSize(256 << 30);

/// Where an argument's value comes from.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// A tensor that no flag names.
    Zeros,
    /// A scalar that no flag names.
    Dumped,
    /// `--set-arg`, with its text.
    Set(String),
    /// `--restore-arg`, with the elements in row-major order.
    Restored(Vec<u8>),
}

pub(super) struct Argument {
    pub(super) entry: Entry,
    pub(super) origin: Origin,
    /// A scalar's value, or what fills a tensor's buffer.
    pub(super) bits: u64,
    /// A tensor's view, at no address yet.
    pub(super) view: Option<TensorDescriptor>,
}

impl Argument {
    pub(super) fn new(entry: &Entry) -> Result<Self> {
        Ok(Self {
            entry: entry.clone(),
            origin: entry.scalar.map_or(Origin::Zeros, |_| Origin::Dumped),
            bits: entry.scalar.unwrap_or(0),
            view: entry.scalar.is_none().then(|| view(entry)).transpose()?,
        })
    }

    pub(super) fn set(&mut self, text: &str) -> Result<(), String> {
        let dtype = self.entry.dtype;
        let problem = || format!("{text:?} is not a value of type {dtype}");
        self.bits = bits(dtype, text).ok_or_else(problem)?;
        self.origin = Origin::Set(text.to_owned());
        Ok(())
    }

    pub(super) fn restore(&mut self, dump: &Dump) -> Result<()> {
        let entry = &self.entry;
        ensure!(
            entry.stage == Stage::Before,
            "it was dumped only after the task"
        );
        ensure!(!entry.truncated, "the dump holds only its beginning");
        ensure!(
            !entry.overwritten,
            "its contents were lost on their way to the host"
        );
        ensure!(
            entry.is_whole(),
            "the dump lacks its contents; record them with --dump-args 2 (enable_dump_args=2)"
        );
        self.origin = Origin::Restored(dump.payload(entry)?);
        Ok(())
    }

    /// Bytes in a tensor's buffer.
    pub(super) fn size(&self) -> usize {
        self.view.map_or(0, |view| view.buffer_size as usize)
    }

    /// Gives a buffer of [`size`](Self::size) zeros the tensor's first contents.
    pub(super) fn fill(&self, buffer: &mut [u8]) {
        let size = self.entry.dtype.size();
        match &self.origin {
            Origin::Set(_) => {
                let element = &self.bits.to_le_bytes()[..size];
                (buffer.chunks_mut(size)).for_each(|to| to.copy_from_slice(element));
            }
            Origin::Restored(elements) => {
                for (element, at) in elements.chunks(size).zip(self.places()) {
                    buffer[at..][..size].copy_from_slice(element);
                }
            }
            Origin::Zeros | Origin::Dumped => {}
        }
    }

    /// The byte at which each element starts in the buffer, in row-major order.
    pub(super) fn places(&self) -> impl Iterator<Item = usize> {
        let entry = &self.entry;
        (0..entry.numel()).map(|position| {
            let axes = entry.shape.iter().zip(&entry.strides).rev();
            let (at, _) = axes.fold(
                (entry.start_offset, position),
                |(at, rest), (&length, &step)| {
                    let length = u64::from(length);
                    (at + rest % length * u64::from(step), rest / length)
                },
            );
            at as usize * entry.dtype.size()
        })
    }
}

/// The dumped view, in the smallest buffer that holds it.
fn view(entry: &Entry) -> Result<TensorDescriptor> {
    let (rank, is_empty) = (entry.shape.len(), entry.numel() == 0);
    let mut view = TensorDescriptor::contiguous(entry.dtype, &vec![1; rank])
        .context("it is a tensor with no dimensions")?;
    let axes = entry.shape.iter().zip(&entry.strides);
    let reach = axes.map(|(&length, &step)| u64::from(length.max(1) - 1) * u64::from(step));
    view.extent = if is_empty {
        0
    } else {
        reach.fold(1, u64::saturating_add)
    };
    view.shape[..rank].copy_from_slice(&entry.shape);
    view.strides[..rank].copy_from_slice(&entry.strides);
    view.start_offset = entry.start_offset;
    view.is_contiguous = entry.is_contiguous().into();
    let elements = view.extent.saturating_add(view.start_offset);
    view.buffer_size = elements.saturating_mul(entry.dtype.size() as u64);
    ensure!(
        view.buffer_size.max(entry.whole_size()) <= MOST_BYTES.0,
        "its shape, strides and offset need more than {MOST_BYTES}"
    );
    Ok(view)
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Entry {
            role, dtype, shape, ..
        } = &self.entry;
        match self.view {
            Some(_) => write!(f, "{} {dtype} {shape:?}, ", role.name())?,
            None => write!(f, "scalar {dtype}, ")?,
        }
        match &self.origin {
            Origin::Zeros => f.write_str("zeros"),
            Origin::Dumped => f.write_str("as dumped"),
            Origin::Set(text) => write!(f, "set to {text}"),
            Origin::Restored(_) => f.write_str("restored"),
        }
    }
}
