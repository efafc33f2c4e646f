//! From an address in a callable's code to the user's own line.

use std::fs;

use simpler_objects::{Frame, Owner};

use super::{CodeSite, SourceLine};
use crate::{Callable, Code, CodeFile};

/// A larger file is not read for one of its lines.
const MOST_BYTES: u64 = 16 << 20;
/// The most that is quoted of a line.
const MOST_QUOTED: usize = 240;

/// The most calls that are searched for the user's own line.
const MOST_CALLERS: u8 = 48;

/// Those of this thread's calls, from the innermost.
pub(super) fn return_addresses() -> impl Iterator<Item = usize> {
    let mut stack = [std::ptr::null_mut(); MOST_CALLERS as usize];
    // SAFETY: the array has room for that many addresses.
    let depth = unsafe { libc::backtrace(stack.as_mut_ptr(), MOST_CALLERS.into()) };
    (stack.into_iter().take(depth.unsigned_abs() as usize)).map(|it| it.addr())
}

impl Callable {
    fn files(&self) -> impl Iterator<Item = (Option<u16>, &CodeFile)> {
        let kernels = self.kernels.iter().map(|it| (Some(it.id), &it.code));
        let all = kernels.chain([(None, &self.orchestration)]);
        all.filter_map(|(func_id, code)| match code {
            Code::File(file) => Some((func_id, &**file)),
            _ => None,
        })
    }

    /// The instruction at `address`, if that lies in one of its libraries in this process. This
    /// neither allocates nor locks.
    pub fn site_at(&self, address: usize) -> Option<CodeSite> {
        self.files().find_map(|(func_id, file)| {
            let offset = file.offset_of(address)?;
            Some(CodeSite { func_id, offset })
        })
    }

    /// The innermost line of the user's own among `calls`, which begin with the innermost. Failing
    /// that, it is the outermost line of a header at the first. This loads no code.
    pub fn source_line(&self, calls: &[CodeSite]) -> Option<SourceLine> {
        let own = self.own_frame(calls.iter().copied());
        let Frame { file, line, .. } = own.or_else(|| self.frames(*calls.first()?).pop())?;
        Some(with_text(SourceLine::new(file, line)))
    }

    /// The user's own line from which its code has called this thread's caller.
    pub fn calling_line(&self) -> Option<SourceLine> {
        let calls = return_addresses().filter_map(|it| self.site_at(it.wrapping_sub(1)));
        (self.own_frame(calls)).map(|it| SourceLine::new(it.file, it.line))
    }

    fn own_frame(&self, calls: impl Iterator<Item = CodeSite>) -> Option<Frame> {
        (calls.flat_map(|it| self.frames(it))).find(|it| it.owner == Owner::User)
    }

    fn frames(&self, site: CodeSite) -> Vec<Frame> {
        let file = self.files().find(|it| it.0 == site.func_id);
        file.map_or_else(Vec::new, |it| it.1.frames(site.offset))
    }
}

/// The text of a source file, if it can be read.
pub(super) fn read_source(file: &str) -> Option<String> {
    let found = fs::metadata(file).ok()?;
    let bytes = (found.is_file() && found.len() <= MOST_BYTES).then(|| fs::read(file).ok())??;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Adds what stands on the line, if its file can be read.
pub(super) fn with_text(mut source: SourceLine) -> SourceLine {
    source.text = read_source(&source.file).and_then(|text| {
        let line = text
            .lines()
            .nth(source.line.checked_sub(1)? as usize)?
            .trim();
        let quoted = &line[..line.floor_char_boundary(MOST_QUOTED)];
        let cut = if quoted == line { "" } else { "..." };
        Some(format!("{quoted}{cut}"))
    });
    source
}
