//! Real kernels on all CPUs, beside the same kernels in a plain loop.
//!
//! The loop works on its data where it lies. So the like-for-like run uses device buffers, and a
//! second one shows what copying host tensors in and out adds.

use anyhow::{Result, ensure};
use simpler::{Args, CallConfig, Callable, DataType, Worker, bf16};
use simpler_abi::Scalar;
use simpler_workloads::{matmul, paged_attention};

use crate::serial::{Serial, in_place};
use crate::{Samples, interleave, time};

fn random<T>(len: usize, convert: fn(f32) -> T) -> Vec<T> {
    let mut random = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| convert(random.f32() - 0.5)).collect()
}

fn report(resident: &Samples, staged: &Samples, baseline: &Samples, name: &str) {
    let [a, b] = [resident, staged].map(|ours| baseline.median() / ours.median());
    println!(
        "  {name} {} ms: ours is {a:.2}x as fast, or {b:.2}x with host tensors",
        baseline.show(1e3)
    );
}

pub(crate) fn matmul(worker: &Worker) -> Result<()> {
    const N: usize = 2048;
    let shape = [N, N];
    let tile = matmul::default_tile([N; 3]) as u64;
    let config = CallConfig::default();
    let callable = worker.register(Callable::from(matmul::PROGRAM))?;
    let mut serial = Serial::new(matmul::PROGRAM);
    let mut a = random(N * N, f32::from);
    let mut b = random(N * N, |x| -x);
    let [mut looped, mut staged_c, mut direct] = [(); 3].map(|()| vec![0f32; N * N]);
    let device_a = worker.upload(&a, &shape)?;
    let device_b = worker.upload(&b, &shape)?;
    let device_c = worker.zeros(DataType::Float32, &shape)?;
    let tensors = [&mut a, &mut b, &mut looped].map(|data| in_place(data, &shape));
    let row = N.cast_signed();

    let mut resident = || {
        let args = Args::new()
            .device(&device_a)
            .device(&device_b)
            .device(&device_c);
        time(|| worker.run(&callable, args.scalar(tile), &config))
    };
    let mut staged = || {
        let args = Args::new()
            .input(&a, &shape)
            .input(&b, &shape)
            .output(&mut staged_c, &shape);
        time(|| worker.run(&callable, args.scalar(tile), &config))
    };
    // SAFETY: the vectors stay where they are, and nothing else runs meanwhile.
    let mut plain = || time(|| unsafe { serial.run(&tensors, &[Scalar::of(tile)]) });
    let mut one_call = || {
        let a = a.as_ptr();
        let b = b.as_ptr();
        let c = direct.as_mut_ptr();
        time(|| {
            // SAFETY: each is a row-major N x N matrix.
            unsafe { matrixmultiply::sgemm(N, N, N, 1.0, a, row, 1, b, row, 1, 0.0, c, row, 1) };
            anyhow::Ok(())
        })
    };
    let [resident, staged, plain, one_call] =
        interleave(11, [&mut resident, &mut staged, &mut plain, &mut one_call])?;
    ensure!(
        looped == staged_c && looped == device_c.to_vec::<f32>()?,
        "the results differ"
    );
    ensure!(
        looped
            .iter()
            .zip(&direct)
            .all(|(x, y)| (x - y).abs() < 1e-3),
        "sgemm differs"
    );

    println!(
        "{N}^3, tile {tile}: {} ms; with host tensors {} ms",
        resident.show(1e3),
        staged.show(1e3)
    );
    report(&resident, &staged, &plain, "plain loop");
    report(&resident, &staged, &one_call, "one sgemm call");
    Ok(())
}

pub(crate) fn attention(worker: &Worker) -> Result<()> {
    let batch = 256;
    let heads = 16;
    let dim = 128;
    let block = 128;
    let pages = 64;
    let shapes: [&[usize]; 6] = [
        &[batch, heads, dim],
        &[batch * pages, block, dim],
        &[batch * pages, block, dim],
        &[batch, pages],
        &[batch],
        &[batch, heads * dim],
    ];
    let program = paged_attention::PROGRAM;
    let config = CallConfig::default();
    let callable = worker.register(Callable::from(program))?;
    let mut serial = Serial::new(program);
    let mut floats = [0, 1, 2].map(|index| random(shapes[index].iter().product(), bf16::from_f32));
    let mut tables = [
        (0..).take(batch * pages).collect(),
        vec![i32::try_from(pages * block)?; batch],
    ];
    fastrand::Rng::with_seed(1).shuffle(&mut tables[0]);
    let [mut looped, mut staged_out] = [(); 2].map(|()| vec![0f32; batch * heads * dim]);

    let mut buffers = Vec::new();
    let mut tensors = Vec::new();
    for (data, shape) in floats.iter_mut().zip(shapes) {
        buffers.push(worker.upload(data, shape)?);
        tensors.push(in_place(data, shape));
    }
    for (data, shape) in tables.iter_mut().zip(&shapes[3..]) {
        buffers.push(worker.upload(data, shape)?);
        tensors.push(in_place(data, shape));
    }
    buffers.push(worker.zeros(DataType::Float32, shapes[5])?);
    tensors.push(in_place(&mut looped, shapes[5]));

    let mut resident = || {
        time(|| {
            worker.run(
                &callable,
                buffers.iter().fold(Args::new(), Args::device),
                &config,
            )
        })
    };
    let mut staged = || {
        let args = floats
            .iter()
            .zip(shapes)
            .fold(Args::new(), |args, (data, shape)| args.input(data, shape));
        let args = args
            .input(&tables[0], shapes[3])
            .input(&tables[1], shapes[4]);
        time(|| worker.run(&callable, args.output(&mut staged_out, shapes[5]), &config))
    };
    // SAFETY: the vectors stay where they are, and nothing else runs meanwhile.
    let mut plain = || time(|| unsafe { serial.run(&tensors, &[]) });
    let [resident, staged, plain] = interleave(7, [&mut resident, &mut staged, &mut plain])?;
    ensure!(
        looped == staged_out && looped == buffers[5].to_vec::<f32>()?,
        "the results differ"
    );

    let tasks = batch * (4 * pages + 1);
    let a = resident.show(1e3);
    let b = staged.show(1e3);
    println!("{tasks} tasks: {a} ms; with host tensors {b} ms");
    report(&resident, &staged, &plain, "plain loop");
    Ok(())
}
