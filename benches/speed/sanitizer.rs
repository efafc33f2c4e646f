//! Sanitized runs beside ordinary ones, in time and in memory.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use simpler::{
    Args, CallConfig, CallableHandle, CoreKind, DataType, DeviceBuffer, Platform, Runtime, Sources,
    Worker, WorkerConfig,
};

use crate::graphs::{peak_mib, print_peak};
use crate::{interleave, time};

/// The first word of a process that makes one run, for its memory to be measured.
pub(crate) const ONE_RUN: &str = "sanitizer";
const N: usize = 1024;
const SCALAR: &str = "sanitizer/scalar.c";
/// Each kernel's name and source. Its place in the list is its scalar.
const KERNELS: [(&str, &str); 5] = [
    ("scalar, element by element", SCALAR),
    ("scalar, 8 rows of a product", SCALAR),
    ("scalar, even and odd elements", SCALAR),
    ("scalar, a random gather", SCALAR),
    ("tiles, a product", "tiles/product.cpp"),
];

/// A kernel on a worker. Its tensors are device buffers that it may write, for which no check is spared.
struct Subject {
    worker: Worker,
    callable: CallableHandle,
    buffers: [DeviceBuffer; 3],
    kernel: u64,
}

impl Subject {
    fn new(kernel: usize, sanitize: bool, mut config: WorkerConfig) -> Result<Self> {
        config.sanitize = sanitize;
        let worker = Worker::with_config(Platform::A2a3Sim, config)?;
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/speed");
        let sources = Sources::new("one", folder.join("sanitizer/orchestration.c"), "one_task")
            .kernel(0, "subject", CoreKind::Aic, folder.join(KERNELS[kernel].1))
            .sanitize(sanitize);
        // SAFETY: the kernel touches only its task's tensors.
        let callable = unsafe { sources.compile(Platform::A2a3Sim, Runtime::default()) }?;
        let ones = || worker.upload(&vec![1f32; N * N], &[N, N]);
        Ok(Self {
            callable: worker.register(callable)?,
            buffers: [ones()?, ones()?, worker.zeros(DataType::Float32, &[N, N])?],
            worker,
            kernel: kernel as u64,
        })
    }

    fn run(&self) -> Result<Duration> {
        let args = self.buffers.iter().fold(Args::new(), Args::device);
        let args = args.scalar(self.kernel);
        time(|| (self.worker).run(&self.callable, args, &CallConfig::default()))
    }
}

pub(crate) fn costs(_: &Worker) -> Result<()> {
    for (kernel, (name, source)) in KERNELS.into_iter().enumerate() {
        if source != SCALAR && std::env::var_os("PTO_ISA_ROOT").is_none() {
            println!("{name}: skipped, as PTO_ISA_ROOT is not set");
            continue;
        }
        let plain = Subject::new(kernel, false, WorkerConfig::default())?;
        let sanitized = Subject::new(kernel, true, WorkerConfig::default())?;
        let [plain, sanitized] = interleave(9, [&mut || plain.run(), &mut || sanitized.run()])?;
        let peak = |mode| peak_mib(&[ONE_RUN, &kernel.to_string(), mode]);
        let memory = [peak("plain")?, peak("sanitized")?];
        println!(
            "{name}: {} us, sanitized {} us: {:.1}x; peak memory {:.0} and {:.0} MiB: {:.2}x",
            plain.show(1e6),
            sanitized.show(1e6),
            sanitized.median() / plain.median(),
            memory[0],
            memory[1],
            memory[1] / memory[0]
        );
    }
    Ok(())
}

/// Runs a kernel once, and prints the most KiB that this process has held.
pub(crate) fn one_run(kernel: usize, mode: Option<&String>) -> Result<()> {
    let sanitize = mode.context("no mode")? == "sanitized";
    let mut config = WorkerConfig::default();
    config.in_process = true;
    Subject::new(kernel, sanitize, config)?.run()?;
    print_peak()
}
