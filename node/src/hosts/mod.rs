//! Level 4: MPI rank 0 is the root, and rank `K + 1` is its node `K`, a worker of level 3.
//!
//! One thread of each process makes all its MPI calls. A node is sent the tensors that a task
//! reads, and sends back those that it writes. Round trips from the root show that both sides are
//! alive, and measure the node's clock.

mod node;
mod root;
mod watch;
mod wire;

use std::fmt;
use std::sync::{Arc, mpsc};

use simpler_host::{CallConfig, Error, Result};

use crate::function::Program;
use crate::scheduler::{Inbox, NETWORK};
use crate::{Args, Chips, Config, Graph, Routine, Worker};
use wire::{Link, Wire};

type Body = dyn Fn(&mut Graph, &Args, &CallConfig) -> Result<()> + Send + Sync;

/// What a node runs for a task of level 4: a function that builds a graph for the node's own chips.
/// It gets copies of the task's tensors, and its settings with the node's own folder.
#[derive(Clone)]
pub struct NodeFunction(Arc<Program>, Arc<Body>);

impl NodeFunction {
    /// A node finds the function by `name`.
    pub fn new(
        name: impl Into<String>,
        build: impl Fn(&mut Graph, &Args, &CallConfig) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let name = name.into();
        let program = Program::named(name.clone(), name.as_bytes());
        Self(Arc::new(program), Arc::new(build))
    }
}

impl Routine for NodeFunction {
    fn program(&self) -> &Arc<Program> {
        &self.0
    }
}

impl fmt::Debug for NodeFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NodeFunction({:?})", self.0.name)
    }
}

enum Role {
    Root(root::Ends),
    Node(node::Ends),
}

impl Worker {
    /// Starts MPI, which a process can do once. Every rank must call this.
    ///
    /// Rank 0 gets a worker whose children are the other ranks. Each of those opens the chips of
    /// its `config`, runs `functions` as it is asked to, and gets `None` when rank 0 has dropped
    /// its worker. If a rank is silent for `child_timeout`, the process that notices says so and
    /// exits with status 1, since MPI cannot go on without one.
    pub fn with_nodes(
        platform: impl Chips,
        config: Config,
        functions: &[NodeFunction],
    ) -> Result<Option<Self>> {
        config.validate()?;
        platform.admit(&config.devices)?;
        let names = Vec::from_iter(functions.iter().map(|it| &it.0.name));
        if let Some(at) = (0..names.len()).find(|&at| names[..at].contains(&names[at])) {
            let problem = format!("two node functions are named {:?}", names[at]);
            return Err(Error::invalid(problem));
        }
        let inbox = Inbox::new()?;
        let (joined, role) = mpsc::channel();
        let timeout = config.child_timeout;
        let own_inbox = Arc::clone(&inbox);
        let thread = crate::spawn("simpler-mpi", move || {
            crate::abort_on_panic(|| match Wire::join(timeout) {
                Err(error) => _ = joined.send(Err(error)),
                Ok(wire) => match wire.node() {
                    None => root::talk(wire, &own_inbox, |it| _ = joined.send(Ok(Role::Root(it)))),
                    Some(_) => node::talk(wire, |it| _ = joined.send(Ok(Role::Node(it)))),
                },
            });
        })?;
        match role.recv().map_err(Error::unavailable)?? {
            Role::Root(ends) => {
                let nodes = root::meet(ends, thread)?;
                Self::over(nodes, &NETWORK, inbox, &config).map(Some)
            }
            Role::Node(ends) => {
                let link = Link::new(ends.replies.clone(), thread);
                node::serve(ends, &link, Self::with_config(platform, config), functions);
                Ok(None)
            }
        }
    }
}
