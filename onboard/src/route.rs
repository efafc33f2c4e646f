//! Loading and launching code, by either of CANN's two routes. RTS is the one known to work on
//! silicon, but is being retired; public ACL is taken where RTS is missing.

use std::ffi::{CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::rc::Rc;
use std::sync::Arc;

use simpler_cann_sys::rts::{self, Rts};
use simpler_cann_sys::{Cann, acl};
use simpler_host::{Error, Result};

use crate::calls::needed;
use crate::owned::{Context, Stream};

/// The "CPU kernel mode" in which a load reads the descriptor alone.
const DESCRIPTOR_ONLY: [u32; 4] = [0; 4];

/// Fails unless one of the routes is whole.
pub(crate) fn check(cann: &Cann) -> Result<()> {
    let mut missing = cann.acl.missing();
    missing.retain(|name| *name != "aclFinalizeReference");
    match &cann.rts {
        Err(rts) if !missing.is_empty() => Err(Error::unavailable(format_args!(
            "CANN has no way to launch a kernel: {} lacks {}, and {rts}",
            cann.acl.path.display(),
            missing.join(", ")
        ))),
        _ => Ok(()),
    }
}

fn c_string(text: &[u8]) -> Result<CString> {
    CString::new(text).map_err(Error::device)
}

/// Calls one of ACL's optional functions.
macro_rules! optional {
    ($context:expr, $how:ident, $name:ident($($argument:expr),*)) => {{
        let acl = &$context.cann.acl;
        needed(acl.$name, stringify!($name), &acl.path)
            .and_then(|function| $context.$how(stringify!($name), |_| function($($argument),*)))
    }};
}

/// The AICPU functions that a descriptor names.
#[derive(Debug)]
pub(crate) struct CpuBinary {
    context: Rc<Context>,
    handle: *mut c_void,
}

/// A function of a [`CpuBinary`].
#[derive(Debug)]
pub(crate) struct CpuFunction {
    binary: Rc<CpuBinary>,
    handle: *mut c_void,
}

impl CpuBinary {
    pub(crate) fn load(context: &Rc<Context>, descriptor: &Path) -> Result<Rc<Self>> {
        let path = c_string(descriptor.as_os_str().as_bytes())?;
        let mut handle = ptr::null_mut();
        if let Ok(rts) = &context.cann.rts {
            let id = rts::RT_LOAD_BINARY_OPT_CPU_KERNEL_MODE;
            let options = &mut rts::rtLoadBinaryOption_t {
                optionId: id,
                value: DESCRIPTOR_ONLY,
            };
            let config = rts::rtLoadBinaryConfig_t { options, numOpt: 1 };
            // SAFETY: every pointer is to a local.
            context.call("rtsBinaryLoadFromFile", |_| unsafe {
                (rts.rtsBinaryLoadFromFile)(path.as_ptr(), &config, &mut handle)
            })?;
        } else {
            let r#type = acl::ACL_RT_BINARY_LOAD_OPT_CPU_KERNEL_MODE;
            let options = &mut acl::aclrtBinaryLoadOption {
                r#type,
                value: DESCRIPTOR_ONLY,
            };
            let mut config = acl::aclrtBinaryLoadOptions { options, numOpt: 1 };
            // SAFETY: as above.
            unsafe {
                optional!(
                    context,
                    call,
                    aclrtBinaryLoadFromFile(path.as_ptr(), &mut config, &mut handle)
                )
            }?;
        }
        Ok(Rc::new(Self {
            context: Rc::clone(context),
            handle,
        }))
    }

    /// The function under `key` in the descriptor.
    pub(crate) fn function(self: &Rc<Self>, key: &str) -> Result<CpuFunction> {
        let context = &self.context;
        let key = c_string(key.as_bytes())?;
        let mut handle = ptr::null_mut();
        // SAFETY: the binary is loaded, and the other pointers are to locals.
        unsafe {
            match &context.cann.rts {
                Ok(rts) => context.call("rtsFuncGetByName", |_| {
                    (rts.rtsFuncGetByName)(self.handle, key.as_ptr(), &mut handle)
                }),
                Err(_) => optional!(
                    context,
                    call,
                    aclrtBinaryGetFunction(self.handle, key.as_ptr(), &mut handle)
                ),
            }
        }?;
        Ok(CpuFunction {
            binary: Rc::clone(self),
            handle,
        })
    }
}

impl Drop for CpuBinary {
    fn drop(&mut self) {
        let context = &self.context;
        // SAFETY: the binary is loaded, and its owner has waited for its launches.
        context.release(|| unsafe {
            match &context.cann.rts {
                Ok(rts) => context.call("rtsBinaryUnload", |_| (rts.rtsBinaryUnload)(self.handle)),
                Err(_) => optional!(context, call, aclrtBinaryUnLoad(self.handle)),
            }
        });
    }
}

fn cpu_arguments(args: &mut [u8]) -> rts::rtAicpuArgsEx_t {
    rts::rtAicpuArgsEx_t {
        args: args.as_mut_ptr().cast(),
        argsSize: args.len() as u32,
        ..Default::default()
    }
}

impl CpuFunction {
    /// Starts it on `blocks` threads. CANN copies `args`.
    ///
    /// # Safety
    /// `args` are what the function takes, and all that they name is kept until `stream` is waited for.
    pub(crate) unsafe fn launch(
        &self,
        stream: &Stream,
        blocks: u32,
        args: &mut [u8],
    ) -> Result<()> {
        let context = &self.binary.context;
        let Ok(rts) = &context.cann.rts else {
            // SAFETY: the caller's promise.
            return unsafe {
                launch_by_acl(context, self.handle, blocks, stream, ptr::null_mut(), args)
            };
        };
        let mut args = rts::rtCpuKernelArgs_t {
            baseArgs: cpu_arguments(args),
            ..Default::default()
        };
        // SAFETY: the caller's promise. A configuration must be null if it has no attributes.
        context.call_vital("rtsLaunchCpuKernel", |_| unsafe {
            (rts.rtsLaunchCpuKernel)(self.handle, blocks, stream.handle, ptr::null(), &mut args)
        })
    }
}

/// Starts a function of one of CANN's own libraries, whose names are at these offsets of `args`.
///
/// # Safety
/// As for [`CpuFunction::launch`].
pub(crate) unsafe fn launch_built_in(
    context: &Context,
    rts: &Rts,
    stream: &Stream,
    [kernel, library]: [usize; 2],
    args: &mut [u8],
) -> Result<()> {
    let args = rts::rtAicpuArgsEx_t {
        kernelNameAddrOffset: kernel as u32,
        soNameAddrOffset: library as u32,
        ..cpu_arguments(args)
    };
    let kind = rts::KERNEL_TYPE_AICPU_KFC;
    let operator = c"AST_DYN_AICPU".as_ptr();
    // SAFETY: the caller's promise.
    context.call_vital("rtAicpuKernelLaunchExWithArgs", |_| unsafe {
        (rts.rtAicpuKernelLaunchExWithArgs)(
            kind,
            operator,
            1,
            &args,
            ptr::null_mut(),
            stream.handle,
            0,
        )
    })
}

/// # Safety
/// As for [`CpuFunction::launch`], and `config` is null or valid.
unsafe fn launch_by_acl(
    context: &Context,
    function: *mut c_void,
    blocks: u32,
    stream: &Stream,
    config: *mut acl::aclrtLaunchKernelCfg,
    args: &mut [u8],
) -> Result<()> {
    let start = args.as_mut_ptr().cast();
    let len = args.len();
    // SAFETY: the caller's promise.
    unsafe {
        optional!(
            context,
            call_vital,
            aclrtLaunchKernelWithHostArgs(
                function,
                blocks,
                stream.handle,
                config,
                start,
                len,
                ptr::null_mut(),
                0
            )
        )
    }
}

/// The image of the AICores' resident loop.
#[derive(Debug)]
pub(crate) struct CoreBinary {
    context: Rc<Context>,
    handle: *mut c_void,
    /// Entry 0, on the ACL route.
    function: *mut c_void,
    /// CANN may have borrowed it.
    _image: Arc<[u8]>,
}

impl CoreBinary {
    pub(crate) fn load(context: &Rc<Context>, image: &Arc<[u8]>) -> Result<Self> {
        let data = image.as_ptr().cast();
        let mut handle = ptr::null_mut();
        let own = |handle| Self {
            context: Rc::clone(context),
            handle,
            function: ptr::null_mut(),
            _image: Arc::clone(image),
        };
        if let Ok(rts) = &context.cann.rts {
            let binary = rts::rtDevBinary_t {
                magic: rts::RT_DEV_BINARY_MAGIC_ELF,
                version: 0,
                data,
                length: image.len() as u64,
            };
            // SAFETY: the image outlives the handle.
            context.call("rtRegisterAllKernel", |_| unsafe {
                (rts.rtRegisterAllKernel)(&binary, &mut handle)
            })?;
            return Ok(own(handle));
        }
        let value = [acl::ACL_RT_BINARY_MAGIC_ELF_AICORE, 0, 0, 0];
        let options = &mut acl::aclrtBinaryLoadOption {
            r#type: acl::ACL_RT_BINARY_LOAD_OPT_MAGIC,
            value,
        };
        let config = acl::aclrtBinaryLoadOptions { options, numOpt: 1 };
        // SAFETY: as above, and the other pointers are to locals.
        unsafe {
            optional!(
                context,
                call,
                aclrtBinaryLoadFromData(data, image.len(), &config, &mut handle)
            )?;
            let mut binary = own(handle);
            optional!(
                context,
                call,
                aclrtBinaryGetFunctionByEntry(handle, 0, &mut binary.function)
            )?;
            Ok(binary)
        }
    }

    /// Starts the loop on all cores of `clusters` clusters at once.
    ///
    /// # Safety
    /// `arena` holds a launch image, and is kept until `stream` is waited for.
    pub(crate) unsafe fn launch(&self, stream: &Stream, clusters: u32, arena: u64) -> Result<()> {
        let context = &self.context;
        let mut args = arena.to_ne_bytes();
        let Ok(rts) = &context.cann.rts else {
            let value = [rts::RT_SCHEM_MODE_BATCH.into(), 0, 0, 0];
            let attrs = &mut acl::aclrtLaunchKernelAttr {
                id: acl::ACL_RT_LAUNCH_KERNEL_ATTR_SCHEM_MODE,
                value,
            };
            let mut config = acl::aclrtLaunchKernelCfg { attrs, numAttrs: 1 };
            // SAFETY: the caller's promise.
            return unsafe {
                launch_by_acl(
                    context,
                    self.function,
                    clusters,
                    stream,
                    &mut config,
                    &mut args,
                )
            };
        };
        let mut args = rts::rtArgsEx_t {
            args: args.as_mut_ptr().cast(),
            argsSize: 8,
            ..Default::default()
        };
        let config = rts::rtTaskCfgInfo_t {
            schemMode: rts::RT_SCHEM_MODE_BATCH,
            ..Default::default()
        };
        // SAFETY: the caller's promise.
        context.call_vital("rtKernelLaunchWithHandleV2", |_| unsafe {
            (rts.rtKernelLaunchWithHandleV2)(
                self.handle,
                0,
                clusters,
                &mut args,
                ptr::null_mut(),
                stream.handle,
                &config,
            )
        })
    }
}

impl Drop for CoreBinary {
    fn drop(&mut self) {
        let context = &self.context;
        // SAFETY: the binary is loaded, and its owner has waited for its launches.
        context.release(|| unsafe {
            match &context.cann.rts {
                Ok(rts) => context.call("rtDevBinaryUnRegister", |_| {
                    (rts.rtDevBinaryUnRegister)(self.handle)
                }),
                Err(_) => optional!(context, call, aclrtBinaryUnLoad(self.handle)),
            }
        });
    }
}
