//! Doubles each half of a tensor on a chip of its own, and sums the whole on the host, which waits
//! for both since it reads what they write. Give it a folder to profile the run:
//!
//!     cargo run --release --example chips -- outputs/chips
//!     cargo run --release -- swimlane-converter outputs/chips

use simpler::device::{self, Kernel, Orchestration, Task};
use simpler::node::{Args, ChipFunction, SubFunction, Tensor, Worker};
use simpler::{CallConfig, Callable, CoreKind, DataType, Platform};

fn double(k: &Kernel) -> device::Result {
    let [x] = k.tensors()?;
    let tile = k.load::<f32>(&x)?;
    tile.iter_mut().for_each(|x| *x *= 2.0);
    k.store(&x, tile)
}

fn orchestrate(o: &mut Orchestration) -> device::Result {
    let [x] = o.tensors()?;
    let [rows, _] = x.dims()?;
    (0..rows).try_for_each(|row| o.submit(Task::aiv(0).inout(&x.index(row)?)).map(drop))
}

fn main() -> simpler::Result<()> {
    let worker = Worker::new(Platform::A2a3Sim, &[0, 1])?;
    let callable = Callable::new("double", orchestrate).kernel(0, "double", CoreKind::Aiv, double);
    let double = ChipFunction::new(callable)?;
    let sum = SubFunction::new("sum", |args| {
        args.output::<f32>(1)?[0] = args.input::<f32>(0)?.iter().sum();
        Ok(())
    });

    let mut config = CallConfig::default();
    if let Some(folder) = std::env::args_os().nth(1) {
        config.enable_chip_swimlane = 4;
        config.output_prefix = folder.into();
    }

    let x = Tensor::from_slice(&vec![3f32; 8 * 4096], &[8, 4096])?;
    let total = Tensor::zeros(DataType::Float32, &[1])?;
    worker.run(|graph| {
        graph.submit(&double, 0, Args::new().inout(&x.rows(0..4)?), &config)?;
        graph.submit(&double, 1, Args::new().inout(&x.rows(4..8)?), &config)?;
        graph.submit_sub(&sum, Args::new().input(&x).output(&total))
    })?;

    let total = total.to_vec::<f32>()?[0];
    assert_eq!(total, 6.0 * 8.0 * 4096.0);
    println!("two chips gave a total of {total}");
    Ok(())
}
