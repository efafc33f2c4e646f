//! A callable in a form that another process on this host can load.
//!
//! A file travels with its contents, so a replacement process runs the same code. A function
//! travels as an offset in its program or library, which the receiver must have in the same build.

use std::ffi::{CStr, CString, c_int, c_void};
use std::mem::transmute;
use std::path::PathBuf;
use std::slice;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use simpler_abi::CoreKind;
use simpler_abi::table::KernelEntry;
use simpler_aicore::KernelFn;
use simpler_graph::OrchestrationFn;
use simpler_host::findings::Kinds;
use simpler_host::{Callable, Code, CodeFile, Error, KernelCode, Result};

use crate::job::garbled;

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

#[derive(Serialize, Deserialize)]
struct Address {
    /// Empty for the program itself.
    object: CString,
    build: [u8; 32],
    offset: usize,
}

impl Address {
    fn of(function: usize, objects: &[Object]) -> Option<Self> {
        let holds = |object: &&Object| object.segments.iter().any(|it| it.contains(&function));
        objects.iter().find(holds).map(|object| Self {
            object: object.path.clone(),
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

#[derive(Serialize, Deserialize)]
enum Piece {
    Orchestration(Address),
    Kernel(Address),
    CKernel(Address),
    /// Its contents follow the header, in order.
    File {
        path: PathBuf,
        symbol: Option<String>,
        len: usize,
    },
}

/// The first line of a serialised callable.
#[derive(Serialize, Deserialize)]
struct Header {
    name: String,
    orchestration: Piece,
    /// Each with its id, its name, whether it is for the matrix cores, and what it waives.
    kernels: Vec<(u16, String, bool, Kinds, Piece)>,
}

pub(crate) fn pack(callable: &Callable) -> Result<Vec<u8>> {
    let objects = objects();
    let mut files = Vec::new();
    let mut piece = |name: &str, code: &Code| {
        let at = |function| Address::of(function, &objects);
        let piece = match code {
            Code::Orchestration(function) => at(*function as usize).map(Piece::Orchestration),
            Code::Kernel(function) => at(*function as usize).map(Piece::Kernel),
            Code::CKernel(function) => at(*function as usize).map(Piece::CKernel),
            Code::File(file) => {
                let contents = file.contents()?;
                files.extend_from_slice(contents);
                Some(Piece::File {
                    path: file.path.clone(),
                    symbol: file.symbol.clone(),
                    len: contents.len(),
                })
            }
        };
        let problem = "is in no program or library, so a chip's process cannot load it";
        piece.ok_or_else(|| Error::invalid(format_args!("{name:?} {problem}")))
    };
    let orchestration = piece(&callable.name, &callable.orchestration)?;
    let kernels = callable.kernels.iter().map(|it| {
        let code = piece(&it.name, &it.code)?;
        Ok((
            it.id,
            it.name.clone(),
            it.kind == CoreKind::Aic,
            it.waived,
            code,
        ))
    });
    let header = Header {
        name: callable.name.clone(),
        orchestration,
        kernels: kernels.collect::<Result<_>>()?,
    };
    let header = serde_json::to_vec(&header).map_err(Error::invalid)?;
    Ok([&header[..], b"\n", &files].concat())
}

/// # Safety
/// `serialised callable` comes from [`pack`].
pub(super) unsafe fn unpack(serialized_callable: &[u8]) -> Result<Callable> {
    let end = serialized_callable
        .iter()
        .position(|&byte| byte == b'\n')
        .unwrap_or(0);
    let header: Header = serde_json::from_slice(&serialized_callable[..end]).map_err(garbled)?;
    let mut files = &serialized_callable[end + 1..];
    let mut code = |piece, kind: Option<CoreKind>| -> Result<Code> {
        // SAFETY: each address was that of a function of this type, in the same build.
        Ok(unsafe {
            match piece {
                Piece::Orchestration(at) => {
                    Code::Orchestration(transmute::<*const (), OrchestrationFn>(at.resolve()?))
                }
                Piece::Kernel(at) => Code::Kernel(transmute::<*const (), KernelFn>(at.resolve()?)),
                Piece::CKernel(at) => {
                    Code::CKernel(transmute::<*const (), KernelEntry>(at.resolve()?))
                }
                Piece::File { path, symbol, len } => {
                    let contents = files.split_off(..len).ok_or_else(|| garbled("it is cut"))?;
                    let file = match kind {
                        Some(kind) => CodeFile::of_kernel(path, kind),
                        None => CodeFile::new(path, symbol),
                    };
                    file.with_contents(contents.to_vec()).into()
                }
            }
        })
    };
    let orchestration = code(header.orchestration, None)?;
    let kernels = header
        .kernels
        .into_iter()
        .map(|(id, name, is_aic, waived, piece)| {
            let kind = if is_aic { CoreKind::Aic } else { CoreKind::Aiv };
            let code = code(piece, Some(kind))?;
            Ok(KernelCode {
                id,
                name,
                kind,
                code,
                waived,
            })
        });
    Ok(Callable {
        name: header.name,
        orchestration,
        kernels: kernels.collect::<Result<_>>()?,
    })
}
