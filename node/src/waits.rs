//! The caller's waits for tensors while it builds a graph. The scheduler need not know of them, but
//! on the virtual clock they hold back every later submit.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use simpler_host::lock;

use crate::Args;
use crate::dependencies::Vertex;

/// Buffers, by number.
type Awaited = Mutex<Vec<u64>>;

thread_local! {
    /// That of each graph to which this thread has submitted.
    static GRAPHS: RefCell<Vec<Weak<Awaited>>> = const { RefCell::new(Vec::new()) };
}

/// Notes that this thread has waited for the tasks on a buffer, even if they had ended already.
pub(crate) fn note(buffer: u64) {
    _ = GRAPHS.try_with(|graphs| {
        for graph in graphs.borrow().iter().filter_map(Weak::upgrade) {
            lock(&graph).push(buffer);
        }
    });
}

/// The waits of one graph's builder.
#[derive(Debug, Default)]
pub(crate) struct Waits {
    /// Since the latest submit.
    awaited: Arc<Awaited>,
    /// Each task with each of its buffers, in order.
    uses: Vec<(usize, u64)>,
    /// The tasks that were submitted after a wait, each with what was awaited.
    waits: Vec<(usize, Vec<u64>)>,
}

impl Waits {
    pub(crate) fn submit<'a>(&mut self, task: usize, args: impl Iterator<Item = &'a Args>) {
        let awaited = std::mem::take(&mut *lock(&self.awaited));
        if !awaited.is_empty() {
            self.waits.push((task, awaited));
        }
        let tensors = args.flat_map(Args::tensors);
        (self.uses).extend(tensors.map(|it| (task, it.region().buffer)));
        _ = GRAPHS.try_with(|graphs| {
            let mut graphs = graphs.borrow_mut();
            let own = Arc::as_ptr(&self.awaited);
            if !graphs.iter().any(|it| it.as_ptr() == own) {
                graphs.retain(|it| it.strong_count() != 0);
                graphs.push(Arc::downgrade(&self.awaited));
            }
        });
    }

    /// The edges that they add to a graph of so many tasks and joins. Each wait becomes a further
    /// join, after the tasks that it waited for and before all later ones.
    pub(crate) fn edges(&self, tasks: usize, joins: usize) -> Vec<[Vertex; 2]> {
        let mut edges = Vec::new();
        let mut uses = self.uses.iter().peekable();
        let mut users = HashMap::<u64, Vec<usize>>::new();
        let mut latest = None;
        for (index, (next, buffers)) in self.waits.iter().enumerate() {
            while let Some(&(task, buffer)) = uses.next_if(|(task, _)| task < next) {
                users.entry(buffer).or_default().push(task);
            }
            let awaited = buffers.iter().filter_map(|it| users.remove(it)).flatten();
            let earlier = Vec::from_iter(awaited.map(Vertex::Task).chain(latest));
            if earlier.is_empty() {
                continue;
            }
            let join = *latest.insert(Vertex::Join(joins + index));
            edges.extend(earlier.into_iter().map(|it| [it, join]));
            let end = self.waits.get(index + 1).map_or(tasks, |it| it.0);
            edges.extend((*next..end).map(|task| [join, Vertex::Task(task)]));
        }
        edges
    }
}
