//! A callable in a form that another process on this host can load.
//!
//! A file travels with its contents, so a replacement process runs the same code. A function
//! travels as an offset in its program or library, which the receiver must have in the same build.

use std::ffi::{CStr, CString, OsString, c_int, c_void};
use std::mem::transmute;
use std::slice;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use simpler_abi::CoreKind;
use simpler_abi::table::KernelEntry;
use simpler_aicore::KernelFn;
use simpler_graph::OrchestrationFn;

use super::garbled;
use crate::findings::Kinds;
use crate::{Callable, Code, CodeFile, Error, KernelCode, Result};

/// A program or library in this process.
struct Object {
    path: CString,
    /// A hash of its program headers and notes, among which is the build id.
    build: [u8; 32],
    base: usize,
    segments: Vec<std::ops::Range<usize>>,
}

fn objects() -> Vec<Object> {
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        found: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a loaded object, whose headers and notes are mapped, and
        // `found` is the vector below.
        unsafe {
            let info = &*info;
            let mut build = Sha256::new();
            let base = info.dlpi_addr as usize;
            let mut segments = Vec::new();
            for header in slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) {
                let start = base.wrapping_add(header.p_vaddr as usize);
                let len = header.p_memsz as usize;
                build.update(
                    [header.p_vaddr, header.p_memsz]
                        .map(u64::to_le_bytes)
                        .as_flattened(),
                );
                match header.p_type {
                    libc::PT_NOTE if len > 0 => {
                        build.update(slice::from_raw_parts(start as *const u8, len))
                    }
                    libc::PT_LOAD => segments.push(start..start + len),
                    _ => {}
                }
            }
            (*found.cast::<Vec<Object>>()).push(Object {
                path: CStr::from_ptr(info.dlpi_name).to_owned(),
                build: build.finalize().into(),
                base,
                segments,
            });
        }
        0
    }
    let mut found = Vec::new();
    // SAFETY: `visit` takes the vector that it is given here.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found
}

/// The path of the program or library that holds `address`. The program's is empty.
pub(super) fn object_at(address: usize) -> Option<CString> {
    Address::of(address).map(|it| it.object)
}

#[derive(Serialize, Deserialize)]
pub(super) struct Address {
    /// Empty for the program itself.
    object: CString,
    build: [u8; 32],
    offset: usize,
}

impl Address {
    fn of(function: usize) -> Option<Self> {
        let holds = |object: &Object| object.segments.iter().any(|it| it.contains(&function));
        objects().into_iter().find(holds).map(|object| Self {
            object: object.path,
            build: object.build,
            offset: function - object.base,
        })
    }

    /// # Safety
    /// The object is sound to load.
    unsafe fn resolve(&self) -> Result<*const ()> {
        let find = || objects().into_iter().find(|it| it.build == self.build);
        let found = find().or_else(|| {
            // SAFETY: the caller's promise. The library is never unloaded.
            unsafe { libc::dlopen(self.object.as_ptr(), libc::RTLD_NOW) };
            find()
        });
        let name = Some(self.object.to_string_lossy()).filter(|it| !it.is_empty());
        let object = found.ok_or_else(|| {
            Error::unavailable(format_args!(
                "the chip's process cannot load the same build of {} as its parent has",
                name.as_deref().unwrap_or("the program")
            ))
        })?;
        Ok(std::ptr::with_exposed_provenance(object.base + self.offset))
    }
}

/// One [`Code`].
#[derive(Serialize, Deserialize)]
pub(super) enum Piece {
    Orchestration(Address),
    Kernel(Address),
    CKernel(Address),
    /// Its contents travel beside it. Paths need not be UTF-8.
    File {
        path: OsString,
        source: Option<OsString>,
        symbol: Option<String>,
        /// For a kernel, whether it is for the matrix cores.
        is_aic: Option<bool>,
        len: usize,
    },
}

fn kind(is_aic: bool) -> CoreKind {
    if is_aic { CoreKind::Aic } else { CoreKind::Aiv }
}

impl Piece {
    /// It, and a file's contents.
    pub(super) fn of(code: &Code) -> Result<(Self, &[u8])> {
        let piece = match code {
            Code::Orchestration(it) => Address::of(*it as usize).map(Self::Orchestration),
            Code::Kernel(it) => Address::of(*it as usize).map(Self::Kernel),
            Code::CKernel(it) => Address::of(*it as usize).map(Self::CKernel),
            Code::File(file) => {
                let contents = file.contents()?;
                let piece = Self::File {
                    path: file.path.clone().into(),
                    source: file.source.clone().map(Into::into),
                    symbol: file.symbol.clone(),
                    is_aic: file.kind.map(|it| it == CoreKind::Aic),
                    len: contents.len(),
                };
                return Ok((piece, contents));
            }
        };
        let problem = "a kernel is in no program or library, so a chip's process cannot load it";
        Ok((piece.ok_or_else(|| Error::invalid(problem))?, &[]))
    }

    /// Takes a file's contents off the front of `files`.
    ///
    /// # Safety
    /// It comes from [`of`](Self::of).
    pub(super) unsafe fn into_code(self, files: &mut &[u8]) -> Result<Code> {
        // SAFETY: each address was that of a function of this type, in the same build.
        Ok(unsafe {
            match self {
                Self::Orchestration(at) => {
                    Code::Orchestration(transmute::<*const (), OrchestrationFn>(at.resolve()?))
                }
                Self::Kernel(at) => Code::Kernel(transmute::<*const (), KernelFn>(at.resolve()?)),
                Self::CKernel(at) => {
                    Code::CKernel(transmute::<*const (), KernelEntry>(at.resolve()?))
                }
                Self::File {
                    path,
                    source,
                    symbol,
                    is_aic,
                    len,
                } => {
                    let contents = files.split_off(..len).ok_or_else(|| garbled("it is cut"))?;
                    let mut file = CodeFile::new(path.into(), symbol);
                    file.kind = is_aic.map(kind);
                    file.source = source.map(Into::into);
                    file.with_contents(contents.to_vec()).into()
                }
            }
        })
    }
}

/// A callable, with a `T` in place of each piece of its code.
#[derive(Serialize, Deserialize)]
pub(super) struct Outline<T> {
    name: String,
    orchestration: T,
    /// Each with its id, its name, whether it is for the matrix cores, and what it waives.
    kernels: Vec<(u16, String, bool, Kinds, T)>,
}

impl<T> Outline<T> {
    pub(super) fn of(
        callable: &Callable,
        mut describe: impl FnMut(&Code) -> Result<T>,
    ) -> Result<Self> {
        let orchestration = describe(&callable.orchestration)?;
        let kernels = callable.kernels.iter().map(|it| {
            let code = describe(&it.code)?;
            let is_aic = it.kind == CoreKind::Aic;
            Ok((it.id, it.name.clone(), is_aic, it.waived, code))
        });
        Ok(Self {
            name: callable.name.clone(),
            orchestration,
            kernels: kernels.collect::<Result<_>>()?,
        })
    }

    pub(super) fn build(self, mut find: impl FnMut(T) -> Result<Code>) -> Result<Callable> {
        let orchestration = find(self.orchestration)?;
        let kernel = |(id, name, is_aic, waived, code)| {
            let kernel = KernelCode::new(id, name, kind(is_aic), find(code)?);
            Ok(KernelCode { waived, ..kernel })
        };
        Ok(Callable {
            name: self.name,
            orchestration,
            kernels: self
                .kernels
                .into_iter()
                .map(kernel)
                .collect::<Result<_>>()?,
        })
    }
}

/// A line that describes `callable`, and then the contents of its files.
pub fn pack(callable: &Callable) -> Result<Vec<u8>> {
    let mut files = Vec::new();
    let outline = Outline::of(callable, |code| {
        let (piece, contents) = Piece::of(code)?;
        files.extend_from_slice(contents);
        Ok(piece)
    })?;
    let header = serde_json::to_vec(&outline).map_err(Error::invalid)?;
    Ok([&header[..], b"\n", &files].concat())
}

/// The callable that was packed.
///
/// # Safety
/// `packed` comes from [`pack`].
pub unsafe fn unpack(packed: &[u8]) -> Result<Callable> {
    let end = packed.iter().position(|&it| it == b'\n').unwrap_or(0);
    let outline: Outline<Piece> = serde_json::from_slice(&packed[..end]).map_err(garbled)?;
    let mut files = &packed[end + 1..];
    // SAFETY: the caller's promise.
    outline.build(|piece| unsafe { piece.into_code(&mut files) })
}
