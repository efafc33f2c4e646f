//! Keeps the sound accesses of a kernel, as marks in windows or one by one, until they are settled.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

use super::{Access, Plain, scalar};
use crate::check::Stop;
use crate::check::shadow::Operation;
use crate::check::views::holds;
use crate::check::window::{CLOSED, Piece, Report, WINDOWS, Window, count_runs, runs_of};

/// How many single accesses are kept before they are settled.
const MOST_SINGLES: usize = 4096;
/// Marks with more runs than this are joined with those of other instructions, if they interleave.
const MANY_RUNS: u32 = 256;

/// The accesses that have not been settled.
#[derive(Default)]
pub(super) struct Unsettled {
    singles: Vec<(Operation, Range<u64>)>,
    marks: BTreeMap<(Piece, usize), Vec<u64>>,
    /// For each piece that is being read, whether it may have bytes that nothing has written.
    may_be_unwritten: BTreeMap<Piece, bool>,
    /// How often an access has had no window.
    pub(super) misses: u64,
    /// A bit for each window that has marks, or may soon.
    opened: [u64; WINDOWS / 64],
}

impl Unsettled {
    pub(super) fn has_stored(&self, address: u64) -> bool {
        let is_marked = |((piece, _), marks): (&(Piece, usize), &Vec<u64>)| {
            piece.verb.writes() && piece.is_marked(marks, address)
        };
        let mut singles = self.singles.iter().rev();
        self.marks.iter().any(is_marked)
            || singles.any(|(operation, bytes)| operation.verb.writes() && bytes.contains(&address))
    }
}

impl Plain<'_> {
    /// Notes an access within `piece`. From an instruction's second on, that gives it a window.
    pub(super) fn mark(&self, access: &Access, piece: Range<u64>) -> Result<(), Stop> {
        let size = access.size();
        let place = access.place();
        if access.report == Report::Add {
            self.latest_add.set(Some(access.bytes.start));
        }
        if !access.fits_window() || !holds(&piece, &access.bytes) {
            return self.keep(access);
        }
        self.unsettled.borrow_mut().opened[place / 64] |= 1 << (place % 64);
        if self.watch.windows[place].get().key != access.key() {
            let key = access.key();
            self.watch.windows[place].set(Window { key, ..CLOSED });
            return self.keep(access);
        }
        let piece = Piece {
            start: piece.start.next_multiple_of(size),
            end: piece.end / size * size,
            size,
            verb: access.operation.verb,
        };
        let words = ((piece.end - piece.start) / size).div_ceil(64) as usize;
        let unsettled = &mut *self.unsettled.borrow_mut();
        let marks = unsettled.marks.entry((piece, access.site));
        let marks = marks.or_insert_with(|| vec![0; words]);
        let index = (access.bytes.start - piece.start) / size;
        marks[index as usize / 64] |= 1 << (index % 64);
        let bytes = piece.start..piece.end;
        let may_be_unwritten = piece.verb.reads()
            && *(unsettled.may_be_unwritten.entry(piece))
                .or_insert_with(|| !self.call.is_written(bytes.clone()));
        self.open(access, bytes, marks.as_mut_ptr(), may_be_unwritten);
        Ok(())
    }

    pub(super) fn open(
        &self,
        access: &Access,
        bytes: Range<u64>,
        marks: *mut u64,
        may_be_unwritten: bool,
    ) {
        if access.fits_window() {
            let start = bytes.start.next_multiple_of(access.size());
            let end = bytes.end / access.size() * access.size();
            let is_known = || self.has_read_unwritten.borrow().contains(&access.site);
            self.watch.windows[access.place()].set(Window {
                key: access.key(),
                start,
                bytes: end.saturating_sub(start) as u32,
                may_be_unwritten: (may_be_unwritten && !is_known()).into(),
                marks,
            });
        }
    }

    pub(super) fn keep(&self, access: &Access) -> Result<(), Stop> {
        let mut unsettled = self.unsettled.borrow_mut();
        match unsettled.singles.last_mut() {
            Some((operation, bytes))
                if *operation == access.operation && bytes.end == access.bytes.start =>
            {
                bytes.end = access.bytes.end;
            }
            _ => (unsettled.singles).push((access.operation, access.bytes.clone())),
        }
        let is_full = unsettled.singles.len() >= MOST_SINGLES;
        drop(unsettled);
        if is_full { self.settle() } else { Ok(()) }
    }

    /// Files all that the kernel has done so far.
    pub(crate) fn settle(&self) -> Result<(), Stop> {
        let mut unsettled = self.unsettled.borrow_mut();
        if unsettled.singles.is_empty() && unsettled.marks.is_empty() {
            return Ok(());
        }
        for (windows, mut opened) in self
            .watch
            .windows
            .chunks(64)
            .zip(mem::take(&mut unsettled.opened))
        {
            while opened != 0 {
                windows[opened.trailing_zeros() as usize].set(CLOSED);
                opened &= opened - 1;
            }
        }
        unsettled.misses = 0;
        unsettled.may_be_unwritten.clear();
        let singles = mem::take(&mut unsettled.singles);
        let mut marks = mem::take(&mut unsettled.marks).into_iter().peekable();
        drop(unsettled);
        for (operation, bytes) in singles {
            self.file(operation, &[bytes])?;
        }
        while let Some(((piece, site), mut own)) = marks.next() {
            // Instructions that take turns, such as at even and odd elements, count as the first of them.
            while count_runs(own.iter().copied()) > MANY_RUNS
                && self
                    .call
                    .views
                    .holder(&(piece.start..piece.end), piece.verb.writes())
                    .is_some()
                && let Some((_, other)) = marks.next_if(|((next, _), other)| {
                    *next == piece && count_runs(other.iter().copied()) > MANY_RUNS
                })
            {
                own.iter_mut()
                    .zip(other)
                    .for_each(|(own, other)| *own |= other);
            }
            self.file(scalar(site, piece.verb), &runs_of(piece, &own))?;
        }
        Ok(())
    }
}
