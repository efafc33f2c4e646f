//! Gets the runtime image onto the AICPUs, as [`simpler_abi::images`] describes.

use std::env;
use std::mem::offset_of;
use std::rc::Rc;
use std::time::Duration;

use serde_json::json;
use simpler_abi::images::{
    Blob, BootstrapArgs, BootstrapBlock, FileName, INIT_ENTRY, InitArgs, InitReply, KERNEL_FOLDER,
    RUN_ENTRY,
};
use simpler_abi::{Fnv, Text};
use simpler_host::{Error, Result};
use zerocopy::{FromZeros, IntoBytes};

use crate::descriptor_file;
use crate::images::{self, ChipImages};
use crate::owned::{Context, Memory, Stream};
use crate::route::{self, CpuBinary, CpuFunction};

/// CANN's preinstalled library, and its entry that saves and calls a bootstrap image.
const LOADER_LIBRARY: &str = "libaicpu_extend_kernels.so";
const LOADER_ENTRY: &str = "DynTileFwkKernelServerInit";

/// The one-block launches that set the AICPUs up.
pub(crate) struct Setup<'a> {
    pub(crate) context: &'a Rc<Context>,
    pub(crate) stream: &'a Stream,
    pub(crate) timeout: Duration,
}

/// Copies `bytes` to the device, for it to save as a file.
fn upload(context: &Rc<Context>, bytes: &[u8]) -> Result<(Memory, Blob)> {
    let memory = Memory::holding(context, bytes)?;
    let blob = Blob {
        addr: memory.addr().0,
        len: bytes.len() as u64,
    };
    Ok((memory, blob))
}

impl Setup<'_> {
    /// Installs the runtime image. Returns its run entry, and the CPUs that the device says it has.
    pub(crate) fn install(
        &self,
        images: &ChipImages,
        logical_id: u32,
    ) -> Result<(CpuFunction, u64)> {
        // Containers share the kernel folder, and can give two devices one logical id. A file that
        // no run has removed is replaced at this device's next opening.
        let physical_id = self.context.physical_id(logical_id)?;
        let name = FileName {
            hash: Fnv::EMPTY
                .with(&images.runtime)
                .with(physical_id.as_bytes())
                .0,
            device: logical_id.into(),
        };
        self.bootstrap(images, name)?;
        let [init, run] =
            self.describe("AICPUKernel", &name.to_string(), [INIT_ENTRY, RUN_ENTRY])?;

        let reply = Memory::holding(self.context, InitReply::new_zeroed().as_bytes())?;
        let mut args = InitArgs {
            stamp: images::STAMP,
            reply: reply.addr().0,
            file: name,
        };
        // SAFETY: these are the entry's arguments, and the reply is kept until after the wait.
        unsafe { init.launch(self.stream, 1, args.as_mut_bytes()) }?;
        self.stream.wait(self.timeout)?;
        let InitReply { stamp, cpus } = reply.read()?;
        images::compare(format_args!("{name} on the device"), stamp, images::STAMP)?;
        Ok((run, cpus))
    }

    fn bootstrap(&self, images: &ChipImages, name: FileName) -> Result<()> {
        let (_bootstrap, bootstrap) = upload(self.context, &images.bootstrap)?;
        let (_runtime, runtime) = upload(self.context, &images.runtime)?;
        let block = BootstrapBlock {
            bootstrap,
            runtime,
            device: name.device,
            hash: name.hash,
            ..FromZeros::new_zeroed()
        };
        let block = Memory::holding(self.context, block.as_bytes())?;
        let mut args = BootstrapArgs {
            block: block.addr().0,
            kernel: Text::new(LOADER_ENTRY),
            library: Text::new(LOADER_LIBRARY),
            ..FromZeros::new_zeroed()
        };
        // SAFETY: CANN fixes these arguments, and the three buffers are kept until after the wait.
        let _loader = unsafe {
            if let Ok(rts) = &self.context.cann.rts {
                let names = [
                    offset_of!(BootstrapArgs, kernel),
                    offset_of!(BootstrapArgs, library),
                ];
                route::launch_built_in(self.context, rts, self.stream, names, args.as_mut_bytes())?;
                None
            } else {
                let [loader] = self.describe("KFCKernel", LOADER_LIBRARY, [LOADER_ENTRY])?;
                loader.launch(self.stream, 1, args.as_mut_bytes())?;
                Some(loader)
            }
        };
        self.stream.wait(self.timeout)?;
        match block.read()? {
            BootstrapBlock { answer, .. } if answer != name.hash => Err(Error::unavailable(
                "the device ran another program's bootstrap library and not ours; CANN keeps the first \
                 that a process sends, so use simpler and PyPTO in separate processes",
            )),
            BootstrapBlock { errno: 0, .. } => Ok(()),
            BootstrapBlock { errno, .. } => Err(Error::device(format_args!(
                "the device cannot save {name} in {KERNEL_FOLDER}: {}",
                std::io::Error::from_raw_os_error(errno as i32)
            ))),
        }
    }

    /// Registers `entries` of a library on the device, through a descriptor file.
    fn describe<const N: usize>(
        &self,
        kind: &str,
        library: &str,
        entries: [&str; N],
    ) -> Result<[CpuFunction; N]> {
        // Operator names are the whole process's.
        let key = |entry: &str| format!("{entry}_{:016x}", Fnv::EMPTY.with(library.as_bytes()).0);
        let operators = entries.map(|entry| {
            let info = json!({
                "functionName": entry, "kernelSo": library, "opKernelLib": kind, "userDefined": "False",
                "engine": "DNN_VM_AICPU", "computeCost": "100", "flagAsync": "False", "flagPartial": "False",
            });
            (key(entry), json!({ "opInfo": info }))
        });
        let text = serde_json::Value::from_iter(operators).to_string();
        let file = descriptor_file::write(&env::temp_dir(), &text).map_err(|cause| {
            Error::unavailable(format_args!(
                "cannot write a descriptor for CANN: {cause}; set TMPDIR"
            ))
        })?;
        let binary = CpuBinary::load(self.context, file.path())?;
        let functions: Result<Vec<_>> = entries
            .iter()
            .map(|entry| binary.function(&key(entry)))
            .collect();
        functions?
            .try_into()
            .map_err(|_| Error::device("an entry went missing"))
    }
}
