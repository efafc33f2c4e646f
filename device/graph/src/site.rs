//! A place in the user's source.

use core::panic::Location;

use simpler_abi::Fault;

/// A file and a line. It is two words so that it travels in registers: every submit and scope has one,
/// and reading it back from the stack waited for the stores to the last task's slot.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    file: *const u8,
    /// The file's length, above the line.
    numbers: u64,
}

impl Site {
    /// A line, from 1, of the file at a path.
    #[inline]
    pub(crate) fn new(file: &'static str, line: u32) -> Self {
        Self {
            file: file.as_ptr(),
            numbers: u64::from(u32::try_from(file.len()).unwrap_or(0)) << 32 | u64::from(line),
        }
    }

    /// Where the nearest caller without `#[track_caller]` is.
    #[inline]
    #[track_caller]
    pub(crate) fn caller() -> Self {
        let location = Location::caller();
        Self::new(location.file(), location.line())
    }

    /// The file's path.
    pub fn file(self) -> &'static str {
        let len = (self.numbers >> 32) as usize;
        // SAFETY: these are the parts of the string that `new` was given, or none of it.
        unsafe { str::from_utf8_unchecked(core::slice::from_raw_parts(self.file, len)) }
    }

    /// The line, from 1.
    pub fn line(self) -> u32 {
        self.numbers as u32
    }
}

/// Gives a [`Fault`] its [`Site`].
pub(crate) trait At {
    #[must_use]
    fn at(self, site: Site) -> Self;
}

impl At for Fault {
    fn at(self, site: Site) -> Self {
        self.at_line(site.file(), site.line())
    }
}
