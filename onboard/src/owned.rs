//! An owner for each of ACL's resources. Each holds its [`Context`], so the device is reset last,
//! and none can leave the thread that the context is bound to.

use std::ffi::c_void;
use std::ops::Deref;
use std::ptr;
use std::rc::Rc;
use std::sync::Mutex;
use std::sync::atomic::Ordering;
use std::time::Duration;

use simpler_abi::{BUFFER_ALIGN, DeviceAddr, Plain};
use simpler_cann_sys::acl;
use simpler_host::{Result, lock};

use crate::calls::Api;

/// How many [`Runtime`]s there are, and whether the first of them found ACL uninitialised.
static USERS: Mutex<(usize, bool)> = Mutex::new((0, false));

/// Proof that ACL is initialised. ACL is the whole process's, so the last of these to go ends it
/// only if nobody else is using it.
#[derive(Debug)]
pub(crate) struct Runtime(Api);

impl Runtime {
    pub(crate) fn start(api: &Api) -> Result<Self> {
        // A thread that hangs in starting or ending ACL keeps the lock.
        api.begin("aclInit")?;
        let (count, is_ours) = &mut *lock(&USERS);
        if *count == 0 {
            api.call("aclInit", |acl| {
                // SAFETY: it needs no configuration file.
                let code = unsafe { (acl.aclInit)(ptr::null()) };
                *is_ours = code == acl::ACL_SUCCESS;
                if code == acl::ACL_ERROR_REPEAT_INITIALIZE {
                    acl::ACL_SUCCESS
                } else {
                    code
                }
            })?;
        }
        *count += 1;
        Ok(Self(api.with_fresh_health()))
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        let api = &self.0;
        let (count, is_ours) = &mut *lock(&USERS);
        *count -= 1;
        // SAFETY: no `Runtime` is left, and so none of our devices is open.
        api.release(|| unsafe {
            match api.cann.acl.aclFinalizeReference {
                _ if *count > 0 => Ok(()),
                Some(finalize) => api.call("aclFinalizeReference", |_| finalize(&mut 0)),
                None if *is_ours => api.call("aclFinalize", |acl| (acl.aclFinalize)()),
                None => Ok(()),
            }
        });
    }
}

/// A device, bound to this thread.
#[derive(Debug)]
pub(crate) struct Context {
    api: Api,
    device: i32,
}

impl Context {
    pub(crate) fn bind(api: &Api, device: i32) -> Result<Rc<Self>> {
        // SAFETY: it takes any number.
        api.call("aclrtSetDevice", |acl| unsafe {
            (acl.aclrtSetDevice)(device)
        })?;
        api.health.was_bound.store(true, Ordering::Release);
        Ok(Rc::new(Self {
            api: api.clone(),
            device,
        }))
    }

    /// Copies to the device. CANN checks the device's range.
    pub(crate) fn write(&self, to: DeviceAddr, bytes: &[u8]) -> Result<()> {
        let from = bytes.as_ptr().cast();
        let len = bytes.len();
        // SAFETY: the host's range is a slice.
        self.call("aclrtMemcpy", |acl| unsafe {
            (acl.aclrtMemcpy)(pointer(to), len, from, len, acl::ACL_MEMCPY_HOST_TO_DEVICE)
        })
    }

    /// Fills a range of the device with zeros, which do not pass through the host.
    pub(crate) fn clear(&self, at: DeviceAddr, len: usize) -> Result<()> {
        // SAFETY: CANN checks the range.
        self.call("aclrtMemset", |acl| unsafe {
            (acl.aclrtMemset)(pointer(at), len, 0, len)
        })
    }

    /// Copies from the device.
    pub(crate) fn read(&self, from: DeviceAddr, bytes: &mut [u8]) -> Result<()> {
        let to = bytes.as_mut_ptr().cast();
        let len = bytes.len();
        // SAFETY: the host's range is a slice.
        self.call("aclrtMemcpy", |acl| unsafe {
            (acl.aclrtMemcpy)(to, len, pointer(from), len, acl::ACL_MEMCPY_DEVICE_TO_HOST)
        })
    }
}

impl Deref for Context {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.release(|| {
            // SAFETY: all that was made in this context has been dropped.
            self.call_vital("aclrtResetDevice", |acl| unsafe {
                (acl.aclrtResetDevice)(self.device)
            })
        });
    }
}

fn pointer(addr: DeviceAddr) -> *mut c_void {
    ptr::with_exposed_provenance_mut(addr.0 as usize)
}

/// Device memory, aligned to [`BUFFER_ALIGN`]. CANN frees at once, even under a running task, so
/// its owner keeps it until the launches that use it have been waited for.
#[derive(Debug)]
pub(crate) struct Memory {
    context: Rc<Context>,
    base: *mut c_void,
}

impl Memory {
    pub(crate) fn new(context: &Rc<Context>, bytes: u64) -> Result<Self> {
        let size = bytes.saturating_add(BUFFER_ALIGN) as usize;
        // SAFETY: the pointer is to a local.
        let base = context.get("aclrtMalloc", |acl, base| unsafe {
            (acl.aclrtMalloc)(base, size, acl::ACL_MEM_MALLOC_HUGE_FIRST)
        })?;
        Ok(Self {
            context: Rc::clone(context),
            base,
        })
    }

    /// Memory that holds `bytes`, of which there are some.
    pub(crate) fn holding(context: &Rc<Context>, bytes: &[u8]) -> Result<Self> {
        let memory = Self::new(context, bytes.len() as u64)?;
        context.write(memory.addr(), bytes).map(|()| memory)
    }

    pub(crate) fn addr(&self) -> DeviceAddr {
        DeviceAddr((self.base.expose_provenance() as u64).next_multiple_of(BUFFER_ALIGN))
    }

    /// The struct at its start.
    pub(crate) fn read<T: Plain>(&self) -> Result<T> {
        let mut value = T::new_zeroed();
        self.context
            .read(self.addr(), value.as_mut_bytes())
            .map(|()| value)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let api = &self.context;
        // SAFETY: it came from `aclrtMalloc`.
        api.release(|| api.call("aclrtFree", |acl| unsafe { (acl.aclrtFree)(self.base) }));
    }
}

/// A queue of launches, which run one after another.
#[derive(Debug)]
pub(crate) struct Stream {
    context: Rc<Context>,
    pub(crate) handle: acl::aclrtStream,
}

impl Stream {
    pub(crate) fn new(context: &Rc<Context>) -> Result<Self> {
        // SAFETY: the pointer is to a local.
        let handle = context.get("aclrtCreateStream", |acl, handle| unsafe {
            (acl.aclrtCreateStream)(handle)
        })?;
        Ok(Self {
            context: Rc::clone(context),
            handle,
        })
    }

    /// How many cores of a kind its launches may use.
    pub(crate) fn limit(&self, kind: acl::aclrtDevResLimitType) -> Result<u32> {
        // SAFETY: the stream is live, and the pointer is to a local.
        self.context
            .get("aclrtGetStreamResLimit", |acl, count| unsafe {
                (acl.aclrtGetStreamResLimit)(self.handle, kind, count)
            })
    }

    /// Whether its launches have ended. Only [`wait`](Self::wait) tells how.
    pub(crate) fn is_complete(&self) -> Result<bool> {
        let mut status = acl::ACL_STREAM_STATUS_NOT_READY;
        // SAFETY: as in `limit`.
        self.context.call_vital("aclrtStreamQuery", |acl| unsafe {
            (acl.aclrtStreamQuery)(self.handle, &mut status)
        })?;
        Ok(status == acl::ACL_STREAM_STATUS_COMPLETE)
    }

    pub(crate) fn wait(&self, timeout: Duration) -> Result<()> {
        // SAFETY: the stream is live.
        self.context
            .call_vital("aclrtSynchronizeStreamWithTimeout", |acl| unsafe {
                (acl.aclrtSynchronizeStreamWithTimeout)(self.handle, millis(timeout))
            })
    }
}

/// A timeout as ACL takes it, in which neither 0 nor -1 may appear.
pub(crate) fn millis(timeout: Duration) -> i32 {
    timeout.as_millis().try_into().unwrap_or(i32::MAX).max(1)
}

impl Drop for Stream {
    fn drop(&mut self) {
        let api = &self.context;
        api.release(|| {
            // SAFETY: the stream is live, and its owner has waited for it.
            api.call("aclrtDestroyStream", |acl| unsafe {
                (acl.aclrtDestroyStream)(self.handle)
            })
        });
    }
}

/// An event that records the device's time.
#[derive(Debug)]
pub(crate) struct Event {
    context: Rc<Context>,
    handle: acl::aclrtEvent,
}

impl Event {
    pub(crate) fn new(context: &Rc<Context>) -> Result<Self> {
        // SAFETY: the pointer is to a local.
        let handle = context.get("aclrtCreateEventExWithFlag", |acl, handle| unsafe {
            (acl.aclrtCreateEventExWithFlag)(handle, acl::ACL_EVENT_TIME_LINE)
        })?;
        Ok(Self {
            context: Rc::clone(context),
            handle,
        })
    }

    /// Has an idle `stream` stamp it, and waits for that.
    pub(crate) fn stamp(&self, stream: &Stream) -> Result<()> {
        // SAFETY: both handles are live.
        unsafe {
            self.context.call_vital("aclrtRecordEvent", |acl| {
                (acl.aclrtRecordEvent)(self.handle, stream.handle)
            })?;
            self.context.call_vital("aclrtSynchronizeEvent", |acl| {
                (acl.aclrtSynchronizeEvent)(self.handle)
            })
        }
    }

    /// Its stamp, in microseconds of the device's uptime.
    pub(crate) fn micros(&self) -> Result<u64> {
        // SAFETY: the event is live, and the pointer is to a local.
        self.context
            .get("aclrtEventGetTimestamp", |acl, micros| unsafe {
                (acl.aclrtEventGetTimestamp)(self.handle, micros)
            })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        let api = &self.context;
        api.release(|| {
            // SAFETY: the event is live.
            api.call("aclrtDestroyEvent", |acl| unsafe {
                (acl.aclrtDestroyEvent)(self.handle)
            })
        });
    }
}
