//! Squares a share of a tensor on each node, and sums the whole on the root:
//!
//!     cargo build --release --features mpi --example hosts
//!     mpirun -np 3 target/release/examples/hosts

use simpler::node::{Args, Config, NodeFunction, SubFunction, Tensor, Worker};
use simpler::{CallConfig, Platform};

const ROW: usize = 1000;

fn main() -> simpler::Result<()> {
    let square = SubFunction::new("square", |args| {
        args.output::<u64>(0)?.iter_mut().for_each(|x| *x *= *x);
        Ok(())
    });
    // A node builds a graph of its own. With `devices` in its config, that may use chips too.
    let on_node = [NodeFunction::new("share", move |graph, args, _| {
        graph.submit_sub(&square, args.clone())
    })];
    let Some(worker) = Worker::with_nodes(Platform::A2a3Sim, Config::default(), &on_node)? else {
        return Ok(());
    };

    let nodes = worker.children();
    let count = (nodes * ROW) as u64;
    let x = Tensor::from_slice(&Vec::from_iter(1..=count), &[nodes, ROW])?;
    worker.run(|graph| {
        (0..nodes).try_for_each(|node| {
            let args = Args::new().inout(&x.rows(node..node + 1)?);
            graph.submit(&on_node[0], node, args, &CallConfig::default())
        })
    })?;

    let total: u64 = x.to_vec::<u64>()?.iter().sum();
    assert_eq!(total, count * (count + 1) * (2 * count + 1) / 6);
    println!("{nodes} nodes gave a total of {total}");
    Ok(())
}
