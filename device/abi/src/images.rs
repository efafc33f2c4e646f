//! What the host and the AICPU images of an NPU say to each other, outside the arena.
//!
//! 1. CANN runs the *bootstrap* image, which saves the *runtime* image among the device's kernels.
//! 2. The host launches [`INIT_ENTRY`] once. The two compare their [`Stamp`]s.
//! 3. Each run is one launch of [`RUN_ENTRY`], on a thread for each CPU of the pool. The first
//!    removes the image's file: CANN keeps a library loaded, and finds it again by its name alone.
//!
//! An entry that can say what went wrong does so in device memory and returns 0, since any other
//! result poisons the device and reaches the host only as 507018.

use core::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Text, features};

/// Where the device's scheduler process looks for kernel libraries.
pub const KERNEL_FOLDER: &str = "/usr/lib64/aicpu_kernels/0/aicpu_kernels_device";
/// The entry of the bootstrap image that CANN calls.
pub const BOOTSTRAP_ENTRY: &str = "DynTileFwkBackendKernelServerInit";
/// The runtime image's entry that takes [`InitArgs`].
pub const INIT_ENTRY: &str = "simpler_aicpu_init";
/// The runtime image's entry that takes [`RunArgs`].
pub const RUN_ENTRY: &str = "simpler_aicpu_run";
/// The section of an image that holds its [`Stamp`].
pub const STAMP_SECTION: &str = ".simpler.stamp";

/// Identifies the source and features of a build. A host and an image must have equal stamps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Stamp {
    /// A hash of this crate's code.
    pub layout: u64,
    /// A bit for each of [`features::ALL`].
    pub features: u64,
}

impl Stamp {
    /// The stamp of an image that no feature changes.
    pub const BARE: Self = match u64::from_str_radix(env!("ABI_LAYOUT_HASH"), 16) {
        Ok(layout) => Self {
            layout,
            features: 0,
        },
        Err(_) => panic!("the build script writes a hexadecimal number"),
    };
    /// The stamp of this build.
    pub const CURRENT: Self = {
        let [a, b, c, d] = features::ALL;
        Self {
            features: a.1 as u64 | (b.1 as u64) << 1 | (c.1 as u64) << 2 | (d.1 as u64) << 3,
            ..Self::BARE
        }
    };

    /// The names of its features.
    pub fn feature_names(self) -> impl Iterator<Item = &'static str> {
        let named = (0..).zip(features::ALL);
        named.filter_map(move |(bit, (name, _))| (self.features >> bit & 1 != 0).then_some(name))
    }
}

/// The bare name of a library in [`KERNEL_FOLDER`]. The two dies of an a3 share that folder, and
/// must not share a file.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct FileName {
    /// A hash of the contents; for the runtime image, also of the physical device id.
    pub hash: u64,
    /// The logical device id.
    pub device: u64,
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "libsimpler_{:016x}_{}.so", self.hash, self.device)
    }
}

/// Bytes in device memory.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Blob {
    /// Their address.
    pub addr: u64,
    /// How many.
    pub len: u64,
}

/// The arguments of the bootstrap launch. CANN fixes their layout.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct BootstrapArgs {
    /// Zeros.
    pub before: [u64; 5],
    /// Address of the [`BootstrapBlock`].
    pub block: u64,
    /// Zeros.
    pub after: [u64; 20],
    /// The entry of CANN's own library that saves and calls the bootstrap image.
    pub kernel: Text<32>,
    /// That library.
    pub library: Text<32>,
    /// Empty.
    pub operator: Text<32>,
}

/// What the bootstrap launch works on. CANN fixes the layout up to `device`.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct BootstrapBlock {
    /// Zeros.
    pub unused: [u64; 12],
    /// The bootstrap image.
    pub bootstrap: Blob,
    /// The logical device id.
    pub device: u64,
    /// The runtime image.
    pub runtime: Blob,
    /// A hash of it, for its [`FileName`].
    pub hash: u64,
    /// The bootstrap image answers with `hash`. Another project's, which CANN keeps if it came
    /// first, leaves 0.
    pub answer: u64,
    /// Its `errno` if the file could not be saved.
    pub errno: u64,
}

/// The arguments of [`INIT_ENTRY`]. No version moves the first two, or the start of the reply.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct InitArgs {
    /// The host's stamp.
    pub stamp: Stamp,
    /// Address of a zeroed [`InitReply`].
    pub reply: u64,
    /// The file that the image was loaded from.
    pub file: FileName,
}

/// The answer of [`INIT_ENTRY`].
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct InitReply {
    /// The image's stamp. Unless it equals the host's, nothing else is written.
    pub stamp: Stamp,
    /// The CPUs that the device's own driver says are in the pool; 0 if it does not say.
    pub cpus: u64,
}

/// The arguments of [`RUN_ENTRY`].
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct RunArgs {
    /// Address of the arena.
    pub arena: u64,
    /// Address of a table of each physical core's register window, or 0 for none.
    pub windows: u64,
    /// The same for the PMU windows, if the run counts; otherwise 0.
    pub pmu_windows: u64,
    /// The CPUs of the pool. A thread is launched for each.
    pub cpus: u64,
    /// The chip's place in [`Chip::ALL`](crate::Chip::ALL).
    pub chip: u32,
    /// The logical device id.
    pub device: u32,
}

/// What [`RunDescription::orchestration`](crate::RunDescription::orchestration) points to on an
/// NPU: a function of a library, which the first run that needs it loads.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct LibraryFunction {
    /// The library.
    pub library: Blob,
    /// A hash of it, for its [`FileName`].
    pub hash: u64,
    /// The function's address on the AICPU, once it is loaded; 0 from the host.
    pub entry: u64,
    /// The name of a [`table::Entry`](crate::table::Entry).
    pub symbol: Text<224>,
}

#[cfg(test)]
mod tests {
    use core::mem::offset_of;

    use super::*;

    #[test]
    fn the_bootstrap_launch_has_the_layout_that_cann_reads() {
        type Args = BootstrapArgs;
        let args = [
            offset_of!(Args, block),
            offset_of!(Args, kernel),
            offset_of!(Args, library),
            offset_of!(Args, operator),
            size_of::<Args>(),
        ];
        assert_eq!(args, [40, 208, 240, 272, 304]);
        type Block = BootstrapBlock;
        let block = [
            offset_of!(Block, bootstrap),
            offset_of!(Block, device),
            size_of::<Block>(),
        ];
        assert_eq!(block, [96, 112, 160]);
    }
}
