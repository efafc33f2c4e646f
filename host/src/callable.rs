//! An orchestration function with its kernels.

use sha2::{Digest, Sha256};
use simpler_abi::CoreKind;

use crate::Code;
use crate::findings::Kinds;

/// One kernel of a [`Callable`].
#[derive(Clone, Debug)]
pub struct KernelCode {
    /// The function id that tasks name it by.
    pub id: u16,
    /// Its name in errors and traces.
    pub name: String,
    /// The cores that can run it.
    pub kind: CoreKind,
    /// The kernel itself.
    pub code: Code,
    /// The kinds of its findings that are only counted.
    pub waived: Kinds,
}

impl KernelCode {
    /// A kernel that waives nothing.
    pub fn new(id: u16, name: String, kind: CoreKind, code: Code) -> Self {
        Self {
            id,
            name,
            kind,
            code,
            waived: Kinds::default(),
        }
    }
}

/// What a run executes.
#[derive(Clone, Debug)]
pub struct Callable {
    /// Its name in errors and traces.
    pub name: String,
    /// The orchestration function.
    pub orchestration: Code,
    /// The kernels that it may submit.
    pub kernels: Vec<KernelCode>,
}

impl Callable {
    /// The name of the kernel with function id `id`.
    pub fn kernel_name(&self, id: u32) -> String {
        let kernel = self
            .kernels
            .iter()
            .find(|kernel| u32::from(kernel.id) == id);
        kernel.map_or_else(|| format!("function {id}"), |kernel| kernel.name.clone())
    }

    /// Whether any of its kernels can reach memory that it was not given.
    pub(crate) fn has_foreign_kernels(&self) -> bool {
        (self.kernels.iter()).any(|it| !matches!(it.code, Code::Kernel(_)))
    }

    /// The first 8 bytes of a SHA-256 of the names, ids and core kinds. Addresses are left out,
    /// since they change from one process to the next.
    pub(crate) fn hash(&self) -> u64 {
        let mut digest = Sha256::new();
        let kernels = self
            .kernels
            .iter()
            .map(|it| (&it.name, it.id, it.kind as u8));
        for (name, id, kind) in [(&self.name, 0, 0)].into_iter().chain(kernels) {
            digest.update((name.len() as u64).to_le_bytes());
            digest.update(name);
            digest.update(id.to_le_bytes());
            digest.update([kind]);
        }
        let digest = digest.finalize();
        u64::from_le_bytes(std::array::from_fn(|byte| digest[byte]))
    }
}
