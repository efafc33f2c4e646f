//! Puts kernels and orchestration libraries in device memory, each once.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::rc::Rc;

use simpler_abi::images::{Blob, LibraryFunction};
use simpler_abi::table::VERSION_SYMBOL;
use simpler_abi::{Chip, DeviceAddr, Fnv, Text};
use simpler_host::{Code, Error, Result};
use zerocopy::IntoBytes;

use crate::elf::Elf;
use crate::kernel_file;
use crate::owned::{Context, Memory};

/// Code that has passed its checks.
#[derive(Debug)]
pub(crate) enum Checked {
    Kernel { text: Vec<u8>, path: PathBuf },
    Function { library: Vec<u8>, symbol: String },
}

impl Checked {
    /// `core_machine` is the ELF machine of the AICores' own image.
    pub(crate) fn new(code: &Code, chip: &Chip, core_machine: u16) -> Result<Self> {
        let Code::File(file) = code else {
            return Err(Error::invalid(
                "an NPU cannot run this program's own functions; build the callable with \
                 from_library and kernel_file",
            ));
        };
        let bytes = file.contents()?;
        let checked = Elf::parse(bytes).and_then(|elf| match &file.symbol {
            None if elf.machine() != core_machine => {
                Err("was not compiled for the AICores".to_owned())
            }
            None => kernel_file::code(&elf, chip, file.kind).map(|text| Self::Kernel {
                text: text.to_vec(),
                path: file.path.clone(),
            }),
            Some(symbol) if symbol.len() > 200 => {
                Err("is asked for a symbol of over 200 bytes".to_owned())
            }
            Some(symbol) => {
                elf.check_library(&[VERSION_SYMBOL, symbol])?;
                Ok(Self::Function {
                    library: bytes.to_vec(),
                    symbol: symbol.clone(),
                })
            }
        });
        checked.map_err(|problem| file.refuse(&problem))
    }
}

/// What has been loaded, by its bytes. It stays until the device is closed.
#[derive(Debug, Default)]
pub(crate) struct Loader {
    loaded: HashMap<Vec<u8>, Memory>,
    /// Whether a kernel has been added since this was last cleared.
    pub(crate) has_new_kernel: bool,
}

impl Loader {
    pub(crate) fn load(&mut self, context: &Rc<Context>, code: Checked) -> Result<DeviceAddr> {
        match code {
            Checked::Kernel { text, path } => {
                self.has_new_kernel |= !self.loaded.contains_key(&text);
                let len = text.len() as u64;
                let start = self.place(context, text)?;
                // CANN names a crash only by its program counter.
                log::info!(
                    "kernel {} is at {:#x}..{:#x}",
                    path.display(),
                    start.0,
                    start.0 + len
                );
                Ok(start)
            }
            Checked::Function { library, symbol } => {
                let hash = Fnv::EMPTY.with(&library).0;
                let len = library.len() as u64;
                let library = Blob {
                    addr: self.place(context, library)?.0,
                    len,
                };
                let function = LibraryFunction {
                    library,
                    hash,
                    entry: 0,
                    symbol: Text::new(symbol),
                };
                self.place(context, function.as_bytes().to_vec())
            }
        }
    }

    fn place(&mut self, context: &Rc<Context>, bytes: Vec<u8>) -> Result<DeviceAddr> {
        Ok(match self.loaded.entry(bytes) {
            Entry::Occupied(known) => known.get().addr(),
            Entry::Vacant(new) => {
                let memory = Memory::holding(context, new.key())?;
                new.insert(memory).addr()
            }
        })
    }
}
