//! What a run sees of the runs before it, and of their failures.

use simpler::device::{Kernel, Orchestration, Result, Task};
use simpler::{Args, CallConfig, CallableHandle, DataType, Error, RunHandle, SimClock, Worker};

use crate::setups::Setup;
use crate::{assert_says, increment, register, worker};

const POISON: u32 = 0x7FFA_7FFA;
const SECRET: u32 = 4242;

/// Copies its first tensor to its second.
fn copy(k: &Kernel) -> Result {
    let [from, to] = k.tensors()?;
    k.store(&to, k.load::<u32>(&from)?)
}

fn one_copy(o: &mut Orchestration) -> Result {
    let [from, to] = o.tensors()?;
    o.submit(Task::aiv(0).input(&from).inout(&to)).map(drop)
}

fn each_worker() -> impl Iterator<Item = Worker> {
    (Setup::MAIN.into_iter()).map(|setup| setup.worker(SimClock::Wall, |_| {}))
}

/// Leaves [`SECRET`] in the staged tensors and in the heap.
fn leave_secrets(worker: &Worker) {
    fn spread(o: &mut Orchestration) -> Result {
        let secrets = o.tensor(0)?;
        let mut task = Task::aiv(0);
        task.input(&secrets).output(DataType::Uint32, &[2048]);
        o.submit(&task).map(drop)
    }
    let args = Args::new().input(&[SECRET; 2048], &[2048]);
    let callable = register(worker, spread, copy);
    worker.run(&callable, args, &CallConfig::default()).unwrap();
}

#[test]
fn an_output_is_poisoned_where_nothing_writes_it() {
    fn read_the_last(o: &mut Orchestration) -> Result {
        let output = o.tensor(0)?;
        let last = o.read::<u32>(&output, &[2])?;
        o.write(&output, &[0], last ^ 1)
    }
    for worker in each_worker() {
        leave_secrets(&worker);
        let callable = register(&worker, read_the_last, copy);
        let mut output = [7; 3];
        let args = Args::new().output(&mut output, &[3]);
        worker.run(&callable, args, &CallConfig::default()).unwrap();
        assert_eq!(output, [POISON ^ 1, POISON, POISON]);
        assert!(f32::from_bits(output[1]).is_nan());
    }
}

#[test]
fn a_host_built_graph_finds_its_heap_poisoned() {
    fn show_a_fresh_output(o: &mut Orchestration) -> Result {
        let to = o.tensor(0)?;
        let [fresh] = (o.submit(Task::allocation().output(DataType::Uint32, &[3]))?).outputs()?;
        let unwritten = o.read::<u32>(&fresh, &[2])?;
        o.write(&fresh, &[0], unwritten ^ 1)?;
        o.submit(Task::aiv(0).input(&fresh).inout(&to)).map(drop)
    }
    for setup in [Setup::HostBuilt, Setup::OnCores] {
        let worker = setup.worker(SimClock::Wall, |_| {});
        leave_secrets(&worker);
        let callable = register(&worker, show_a_fresh_output, copy);
        let mut shown = [7; 3];
        let args = Args::new().inout(&mut shown, &[3]);
        worker.run(&callable, args, &CallConfig::default()).unwrap();
        assert_eq!(shown, [POISON ^ 1, POISON, POISON]);
    }
}

#[test]
fn a_kernel_that_reads_past_its_tensor_finds_nothing_of_an_earlier_run() {
    /// Counts the words of each kind in the 8 KiB from its first tensor.
    unsafe extern "C" fn count(args: *mut u64) {
        // SAFETY: a descriptor begins with its buffer's address, and the staging is that large.
        unsafe {
            let [from, to] = [0, 1].map(|index| *(*args.add(index) as *const *mut u32));
            let words = std::slice::from_raw_parts(from, 2048);
            let secrets = words.iter().filter(|it| **it == SECRET);
            // Poison and guard bytes are both NaNs.
            let nans = words.iter().filter(|it| f32::from_bits(**it).is_nan());
            let counts = [secrets.count(), nans.count()];
            to.cast::<[u32; 2]>()
                .write(counts.map(|count| count as u32));
        }
    }
    for worker in each_worker() {
        leave_secrets(&worker);
        let callable = simpler::Callable::new("count", one_copy);
        // SAFETY: it writes only its second tensor.
        let callable = unsafe { callable.c_kernel(0, "count", simpler::CoreKind::Aiv, count) };
        let callable = worker.register(callable).unwrap();
        let mut counts = [0u32; 2];
        let args = Args::new().input(&[1u32], &[1]).inout(&mut counts, &[2]);
        worker.run(&callable, args, &CallConfig::default()).unwrap();
        assert_eq!(counts, [0, 2048 - 3]);
    }
}

/// A worker with a copy that works, and one that fails.
struct Copies {
    worker: Worker,
    good: CallableHandle,
    bad: CallableHandle,
}

impl Copies {
    fn on(worker: Worker) -> Self {
        Self {
            good: register(&worker, one_copy, copy),
            bad: register(&worker, one_copy, |k| k.tensor(77).map(drop)),
            worker,
        }
    }

    fn submit(
        &self,
        callable: &CallableHandle,
        from: &simpler::DeviceBuffer,
        to: &simpler::DeviceBuffer,
    ) -> RunHandle<'static> {
        let args = Args::new().device_input(from).device(to);
        (self.worker.submit(callable, args, &CallConfig::default())).unwrap()
    }
}

#[track_caller]
fn assert_follows_the_failure<T: std::fmt::Debug>(result: simpler::Result<T>, input: &str) {
    let error = result.unwrap_err();
    assert!(matches!(error, Error::FailedInput { .. }), "{error}");
    assert_says(&error, &[input, "tensor 77"]);
    assert_eq!(error.to_string().matches("earlier run").count(), 1);
}

#[test]
fn a_failure_passes_on_through_the_buffers_that_it_should_have_written() {
    for copies in each_worker().map(Copies::on) {
        let [a, b, c, d, e] =
            [1u32, 2, 3, 4, 5].map(|it| copies.worker.upload(&[it], &[1]).unwrap());
        let failed = copies.submit(&copies.bad, &a, &b);
        let reader = copies.submit(&copies.good, &b, &c);
        let apart = copies.submit(&copies.good, &a, &e);
        assert_follows_the_failure(b.to_vec::<u32>(), "the device buffer");
        failed.wait().unwrap_err();
        let readers_reader = copies.submit(&copies.good, &c, &d);
        assert_follows_the_failure(readers_reader.wait(), "tensor argument 0");
        assert_follows_the_failure(reader.wait(), "tensor argument 0");
        apart.wait().unwrap();
        // The caller now knows of every failure.
        copies.submit(&copies.good, &b, &c).wait().unwrap();
        let left = [b, c, d, e].map(|it| it.to_vec::<u32>().unwrap()[0]);
        assert_eq!(left, [2, 2, 4, 1]);
    }
}

#[test]
fn a_buffer_of_a_dropped_run_that_failed_must_be_written_whole() {
    let copies = Copies::on(worker());
    let [a, b] = [1u32, 2].map(|it| copies.worker.upload(&[it; 2], &[2]).unwrap());
    drop(copies.submit(&copies.bad, &a, &b));
    b.write(0, &[8u32]).unwrap();
    assert_follows_the_failure(b.to_vec::<u32>(), "the device buffer");
    b.write(0, &[8u32, 9]).unwrap();
    copies.submit(&copies.good, &b, &a).wait().unwrap();
    assert_eq!(a.to_vec::<u32>().unwrap(), [8, 9]);
}

#[test]
fn closing_ends_the_submitted_runs_and_frees_the_buffers() {
    let worker = worker();
    let callable = register(&worker, one_copy, increment);
    let buffer = worker.upload(&[1u32], &[1]).unwrap();
    let mut outputs = [[10u32], [20]];
    let runs = outputs.each_mut().map(|output| {
        let args = Args::new().device_input(&buffer).inout(output, &[1]);
        (worker.submit(&callable, args, &CallConfig::default())).unwrap()
    });
    worker.close();
    assert_says(&buffer.to_vec::<u32>().unwrap_err(), &["has been closed"]);
    assert_eq!(runs.map(|run| run.wait().unwrap().tasks), [1, 1]);
    assert_eq!(outputs, [[11], [21]]);
}
