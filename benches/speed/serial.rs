//! The plain loop: a runtime that calls each kernel the moment it is submitted.

use std::time::Duration;

use simpler::device::{Error, Result, Tensor};
use simpler::{DataType, Element, TaskId};
use simpler_abi::protocol::Part;
use simpler_abi::{BUFFER_ALIGN, DeviceAddr, Scalar, TensorDescriptor};
use simpler_aicore::{KernelContext, KernelHardware, call_kernel};
use simpler_graph::{
    Arguments, GlobalMemory, IdentityMapped, Request, Runtime, ScopeKind, Site, descriptor_of,
};
use simpler_workloads::Program;

const MEMORY_BYTES: usize = 64 << 20;

struct Cpu;

impl IdentityMapped for Cpu {}

impl KernelHardware for Cpu {
    fn spend(&self, duration: Duration) {
        std::thread::sleep(duration);
    }
}

pub(crate) struct Serial {
    program: Program,
    /// Outputs go on a stack, so a loop reuses the same warm bytes.
    heap: Vec<u8>,
    top: u64,
    scopes: Vec<u64>,
    local: Vec<u8>,
    tensors: Vec<TensorDescriptor>,
}

/// Describes `data` where it lies.
pub(crate) fn in_place<T: Element>(data: &mut [T], shape: &[usize]) -> TensorDescriptor {
    let mut tensor = TensorDescriptor::contiguous(T::DATA_TYPE, shape).expect("a valid shape");
    assert_eq!(tensor.buffer_size, size_of_val(data) as u64);
    tensor.place(DeviceAddr(data.as_mut_ptr().expose_provenance() as u64));
    tensor
}

impl Serial {
    pub(crate) fn new(program: Program) -> Self {
        let heap = vec![0; MEMORY_BYTES];
        let local = vec![0; MEMORY_BYTES];
        Self {
            program,
            heap,
            top: 0,
            scopes: Vec::new(),
            local,
            tensors: Vec::new(),
        }
    }

    /// # Safety
    /// The tensors come from [`in_place`], and their data is neither moved nor borrowed meanwhile.
    pub(crate) unsafe fn run(
        &mut self,
        tensors: &[TensorDescriptor],
        scalars: &[Scalar],
    ) -> Result {
        self.top = 0;
        let function = self.program.orchestration;
        // SAFETY: the caller's promise.
        let arguments = unsafe { Arguments::new(tensors, scalars) };
        (self as &mut dyn Runtime).orchestrate(function, arguments)
    }
}

// SAFETY: outputs are placed inside `heap`, which is never resized.
unsafe impl Runtime for Serial {
    fn submit(&mut self, request: &mut Request<'_>) -> Result<TaskId> {
        let base =
            (self.heap.as_mut_ptr().expose_provenance() as u64).next_multiple_of(BUFFER_ALIGN);
        for output in request.outputs() {
            output.place(DeviceAddr(base + self.top));
            self.top += output.buffer_size.next_multiple_of(BUFFER_ALIGN);
            assert!(self.top + BUFFER_ALIGN <= MEMORY_BYTES as u64);
        }
        let (_, id) = request.form().lead();
        if let Some(&(.., kernel)) = self.program.kernels.iter().find(|kernel| kernel.0 == id) {
            self.tensors.clear();
            let tensors = request.tensors();
            self.tensors
                .extend(tensors.map(|(access, it)| TensorDescriptor {
                    access: access as u8,
                    ..*it
                }));
            // SAFETY: a request's tensors are valid.
            let arguments = unsafe { Arguments::new(&self.tensors, request.scalars()) };
            let context = KernelContext {
                hw: &Cpu,
                probe: None,
                local: &mut self.local,
            };
            call_kernel(kernel, context, arguments, Part::WHOLE)?;
        }
        Ok(TaskId::NONE)
    }

    fn begin_scope(&mut self, _: ScopeKind, _: Site) -> Result {
        self.scopes.push(self.top);
        Ok(())
    }

    fn end_scope(&mut self) {
        self.top = self.scopes.pop().unwrap_or(0);
    }

    fn read(&mut self, element: &Tensor<'_>, _: Site) -> Result<u64> {
        let mut bits = [0; 8];
        let size = DataType::size(element.data_type());
        // SAFETY: the runtime is given a view of one element.
        unsafe { Cpu.read_global(descriptor_of(element).first_element(), &mut bits[..size]) };
        Ok(u64::from_le_bytes(bits))
    }

    fn write(&mut self, _: &Tensor<'_>, _: u64, _: Site) -> Result {
        Err(Error::new("the plain loop runs only plain tasks"))
    }

    fn clusters(&self) -> u32 {
        1
    }

    fn fail(&mut self, error: Error) -> Error {
        error
    }
}
