//! Turns an address into the lines that it was compiled from, and says whose each is.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use gimli::{Dwarf, EndianArcSlice, LittleEndian};
use object::LittleEndian as LE;
use object::elf::SHF_COMPRESSED;
use object::read::elf::SectionHeader;

/// Who wrote a source file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// Whoever wrote the kernel.
    User,
    /// Our headers or the PTO library's, whose code for a CPU stands in for other code on an NPU.
    Simulator,
    /// The C or C++ library, or the compiler.
    System,
}

impl Owner {
    fn of(file: &str) -> Self {
        let has = |folders: &str| folders.split(' ').any(|it| file.contains(it));
        // The cache keeps our headers in `include-DIGEST`.
        let is_cached = |name: &str| {
            let digest = name.strip_prefix("include-");
            digest.is_some_and(|it| it.len() == 32 && it.bytes().all(|it| it.is_ascii_hexdigit()))
        };
        if has("/include/pto/ /include/pto_hooks/ /include/simpler/ /include/peer/")
            || file.split('/').any(is_cached)
        {
            Self::Simulator
        } else if has("/usr/include/ /include/c++/ /lib/gcc/ /lib/clang/ /libstdc++-v3/ <built-in>")
        {
            Self::System
        } else {
            Self::User
        }
    }
}

/// A line of one function, which may have been inlined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The file, as the compiler named it.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
    /// Whose file it is.
    pub owner: Owner,
}

/// A library's line tables. Each is parsed when it is first needed.
pub struct Lines(Option<addr2line::Context<EndianArcSlice<LittleEndian>>>);

impl Lines {
    /// Those of the library whose file holds `image`.
    pub fn new(image: &[u8]) -> Self {
        let sections = crate::sections(image).unwrap_or_default();
        let Ok(dwarf) = Dwarf::load(|id| {
            let found = sections.section_by_name(LE, id.name().as_bytes());
            let plain = found.filter(|(_, it)| it.sh_flags(LE) & u64::from(SHF_COMPRESSED) == 0);
            let bytes = plain.and_then(|(_, it)| it.data(LE, image).ok());
            let bytes = Arc::from(bytes.unwrap_or_default());
            Ok::<_, Infallible>(EndianArcSlice::new(bytes, LittleEndian))
        });
        Self(addr2line::Context::from_dwarf(dwarf).ok())
    }

    /// The lines of the instruction at `address`, from the innermost inlined function outwards.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let mut found = Vec::new();
        let frames = (self.0.as_ref()).map(|it| it.find_frames(address).skip_all_loads());
        let Some(Ok(mut frames)) = frames else {
            return found;
        };
        while let Ok(Some(frame)) = frames.next() {
            let place = frame.location.and_then(|it| it.file.zip(it.line));
            found.extend(place.map(|(file, line)| Frame {
                file: file.to_owned(),
                line,
                owner: Owner::of(file),
            }));
        }
        found
    }
}

impl fmt::Debug for Lines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lines").finish_non_exhaustive()
    }
}
