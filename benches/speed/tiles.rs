//! Kernels in the PTO library, on one core: a product beside one thread of OpenBLAS, and the cost
//! of the checks.

use std::ffi::c_int;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use libloading::Library;
use simpler::{
    Args, CallConfig, CallableHandle, CoreKind, DataType, DeviceBuffer, Platform, Runtime, Sources,
    Worker, WorkerConfig, bf16,
};

use crate::{interleave, time};

const N: usize = 1024;
const ROW_MAJOR: c_int = 101;
const AS_IT_IS: c_int = 111;

#[rustfmt::skip]
type Sgemm = unsafe extern "C" fn(
    c_int, c_int, c_int, c_int, c_int, c_int,
    f32, *const f32, c_int, *const f32, c_int, f32, *mut f32, c_int,
);

fn lacks_pto() -> bool {
    let is_unset = std::env::var_os("PTO_ISA_ROOT").is_none();
    if is_unset {
        println!("skipped: PTO_ISA_ROOT is not set");
    }
    is_unset
}

fn register(worker: &Worker, name: &str, kind: CoreKind, sanitize: bool) -> Result<CallableHandle> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/speed/tiles");
    let sources = Sources::new("tiles", folder.join("orchestration.c"), name)
        .kernel(0, name, kind, folder.join(name).with_extension("cpp"))
        .sanitize(sanitize);
    // SAFETY: the kernel touches only its task's tensors.
    let callable = unsafe { sources.compile(Platform::A2a3Sim, Runtime::TensormapAndRingbuffer) }?;
    Ok(worker.register(callable)?)
}

fn run(
    worker: &Worker,
    callable: &CallableHandle,
    buffers: &[DeviceBuffer; 3],
    is_unchecked: bool,
) -> Result<Duration> {
    let args = buffers.iter().fold(Args::new(), Args::device);
    let args = args.scalar(i64::from(is_unchecked));
    time(|| worker.run(callable, args, &CallConfig::default()))
}

pub(crate) fn checks(worker: &Worker) -> Result<()> {
    if lacks_pto() {
        return Ok(());
    }
    let mut config = WorkerConfig::default();
    config.sanitize = true;
    let sanitizing = Worker::with_config(Platform::A2a3Sim, config)?;
    let mut random = fastrand::Rng::with_seed(1);
    for (name, kind, rows) in [
        ("product", CoreKind::Aic, N),
        ("softmax", CoreKind::Aiv, 4 * N),
    ] {
        let values = Vec::from_iter((0..rows * N).map(|_| random.f32() - 0.5));
        let prepare = |worker: &Worker, sanitize| {
            let upload = || worker.upload(&values, &[rows, N]);
            let buffers = [upload()?, upload()?, upload()?];
            anyhow::Ok((register(worker, name, kind, sanitize)?, buffers))
        };
        let (plain, buffers) = prepare(worker, false)?;
        let (instrumented, shadowed) = prepare(&sanitizing, true)?;
        let [unchecked, default, sanitized] = interleave(
            31,
            [
                &mut || run(worker, &plain, &buffers, true),
                &mut || run(worker, &plain, &buffers, false),
                &mut || run(&sanitizing, &instrumented, &shadowed, false),
            ],
        )?;
        ensure!(
            buffers[2].to_vec::<f32>()? == shadowed[2].to_vec::<f32>()?,
            "the sanitized {name} has another result"
        );
        println!("{name}: unchecked {} us", unchecked.show(1e6));
        for (mode, samples) in [("default", default), ("sanitized", sanitized)] {
            let ratio = samples.median() / unchecked.median();
            println!("  {mode} {} us: {ratio:.2}x", samples.show(1e6));
        }
    }
    Ok(())
}

pub(crate) fn against_openblas(worker: &Worker) -> Result<()> {
    if lacks_pto() {
        return Ok(());
    }
    let path = std::env::var_os("BENCH_OPENBLAS").context("start this with scripts/bench.sh")?;
    // SAFETY: that is OpenBLAS, whose functions have these types.
    let (_library, sgemm) = unsafe {
        let library = Library::new(path)?;
        library.get::<unsafe extern "C" fn(c_int)>(b"openblas_set_num_threads")?(1);
        let sgemm = *library.get::<Sgemm>(b"cblas_sgemm")?;
        (library, sgemm)
    };
    let callable = register(worker, "product", CoreKind::Aic, false)?;

    // Values that both types hold exactly, so that all three compute the same product.
    let mut random = fastrand::Rng::with_seed(1);
    let narrow =
        [(); 2].map(|()| Vec::from_iter((0..N * N).map(|_| bf16::from_f32(random.f32() - 0.5))));
    let [a, b] = narrow
        .each_ref()
        .map(|it| Vec::from_iter(it.iter().map(|it| it.to_f32())));
    let shape = [N, N];
    let zeros = || worker.zeros(DataType::Float32, &shape);
    let singles = [
        worker.upload(&a, &shape)?,
        worker.upload(&b, &shape)?,
        zeros()?,
    ];
    let halves = [
        worker.upload(&narrow[0], &shape)?,
        worker.upload(&narrow[1], &shape)?,
        zeros()?,
    ];
    let mut expected = vec![0f32; N * N];

    let callable = &callable;
    let [mut single, mut half] =
        [&singles, &halves].map(|buffers| move || run(worker, callable, buffers, false));
    let mut openblas = || {
        let n = c_int::try_from(N)?;
        let (a, b, c) = (a.as_ptr(), b.as_ptr(), expected.as_mut_ptr());
        time(|| {
            // SAFETY: each is a row-major N x N matrix.
            unsafe {
                sgemm(
                    ROW_MAJOR, AS_IT_IS, AS_IT_IS, n, n, n, 1.0, a, n, b, n, 0.0, c, n,
                )
            };
            anyhow::Ok(())
        })
    };
    let [single, half, openblas] = interleave(15, [&mut single, &mut half, &mut openblas])?;

    let rate = |seconds: f64| 2e-9 * (N as f64).powi(3) / seconds;
    println!(
        "{N}^3: OpenBLAS's sgemm {} ms, {:.0} GFLOP/s",
        openblas.show(1e3),
        rate(openblas.median())
    );
    for (name, samples, buffers) in [("float32", single, singles), ("bfloat16", half, halves)] {
        let found = buffers[2].to_vec::<f32>()?;
        let is_close = found
            .iter()
            .zip(&expected)
            .all(|(x, y)| (x - y).abs() < 1e-3);
        ensure!(is_close, "the {name} product differs from OpenBLAS's");
        println!(
            "  {name} tiles {} ms, {:.0} GFLOP/s: {:.2}x its time",
            samples.show(1e3),
            rate(samples.median()),
            samples.median() / openblas.median()
        );
    }
    Ok(())
}
