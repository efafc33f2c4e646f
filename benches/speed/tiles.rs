//! A tiled product in the PTO library, on one core, beside one thread of OpenBLAS.

use std::ffi::c_int;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use libloading::Library;
use simpler::{Args, CallConfig, CoreKind, DataType, Platform, Runtime, Sources, Worker, bf16};

use crate::{interleave, time};

const N: usize = 1024;
const ROW_MAJOR: c_int = 101;
const AS_IT_IS: c_int = 111;

#[rustfmt::skip]
type Sgemm = unsafe extern "C" fn(
    c_int, c_int, c_int, c_int, c_int, c_int,
    f32, *const f32, c_int, *const f32, c_int, f32, *mut f32, c_int,
);

pub(crate) fn against_openblas(worker: &Worker) -> Result<()> {
    if std::env::var_os("PTO_ISA_ROOT").is_none() {
        println!("skipped: PTO_ISA_ROOT is not set");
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
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/speed/tiles");
    let sources = Sources::new("tiles", folder.join("orchestration.c"), "one_product");
    let sources = sources.kernel(0, "product", CoreKind::Aic, folder.join("product.cpp"));
    // SAFETY: the kernel touches only its task's tensors.
    let callable = unsafe { sources.compile(Platform::A2a3Sim, Runtime::TensormapAndRingbuffer) }?;
    let callable = worker.register(callable)?;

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

    let [mut single, mut half] = [&singles, &halves].map(|buffers| {
        || {
            let args = buffers.iter().fold(Args::new(), Args::device);
            time(|| worker.run(&callable, args, &CallConfig::default()))
        }
    });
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
