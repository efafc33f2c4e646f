//! What a child can be asked to run.

use std::fmt::Write;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use simpler_host::process::serialized;
use simpler_host::{Callable, CallableHandle, Result};

use crate::Tensor;

/// A function of the level below, whichever that is.
#[derive(Debug)]
pub struct Program {
    pub(crate) name: String,
    pub(crate) hid: u64,
    /// A SHA-256 in hex, by which a child knows what it has loaded.
    pub(crate) digest: String,
    /// A chip's code. A node has its own, and finds it by name.
    pub(crate) serialized_callable: Option<Tensor>,
}

impl Program {
    pub(crate) fn named(name: String, identity: &[u8]) -> Self {
        let hash = Sha256::digest(identity);
        let mut digest = String::new();
        hash.iter()
            .for_each(|byte| _ = write!(digest, "{byte:02x}"));
        Self {
            name,
            hid: u64::from_le_bytes(std::array::from_fn(|byte| hash[byte])),
            digest,
            serialized_callable: None,
        }
    }
}

/// What [`Graph::submit`](crate::Graph::submit) takes: a [`ChipFunction`] at level 3, and a
/// `NodeFunction` at level 4.
pub trait Routine {
    #[doc(hidden)]
    fn program(&self) -> &Arc<Program>;
}

/// A callable that any chip can run. A chip loads it with its first task.
#[derive(Clone, Debug)]
pub struct ChipFunction(Arc<Program>);

impl ChipFunction {
    /// Checks `callable`, and reads any files that it names.
    pub fn new(callable: impl Into<Callable>) -> Result<Self> {
        let callable = callable.into();
        let hid = CallableHandle::new(callable.clone())?.hid();
        let serialized_callable = serialized::pack(&callable)?;
        Ok(Self(Arc::new(Program {
            hid,
            serialized_callable: Some(Tensor::from_slice(
                &serialized_callable,
                &[serialized_callable.len()],
            )?),
            ..Program::named(callable.name, &serialized_callable)
        })))
    }
}

impl Routine for ChipFunction {
    fn program(&self) -> &Arc<Program> {
        &self.0
    }
}
