//! Launches of C and C++, in a child process that can be killed and replaced.
//!
//! The host and the device's memory stay in the parent. The child maps that memory at the same
//! addresses, and runs the launch on a [`Simulator`] of its own. So when it is lost, the device has
//! simply stopped, and all that the host has put there is still good.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use simpler_abi::{Chip, DeviceAddr, Fault, Layout, Memory, RunDescription};
use simpler_capture::charges::Charges;
use simpler_host::findings::Finding;
use simpler_host::process::{Ends, Lost, Remote, Role, Sandbox, Server, garbled};
use simpler_host::timing_only::Snapshot;
use simpler_host::{Backend, Callable, Code, Error, Result, WorkerConfig, lock};
use zerocopy::{FromBytes, IntoBytes};

use crate::code::{Entry, Table};
use crate::marks::SentMarks;
use crate::memory::AddressSpace;
use crate::sharing::{Changes, Known};
use crate::{Marks, Simulator};

/// How often the child watches its launch, and shows that it is alive.
const INTERVAL: Duration = Duration::from_millis(10);

/// A launch, whose description follows. It names only what has changed since the last.
#[derive(Serialize, Deserialize)]
struct Request {
    chip: Option<Box<ChipSettings>>,
    /// The device address of each of the callable's [`functions`].
    addresses: Option<Vec<u64>>,
    memory: Changes,
    withheld: Option<Snapshot>,
}

#[derive(Serialize, Deserialize)]
struct ChipSettings {
    name: String,
    config: WorkerConfig,
    has_marks: bool,
}

/// What a launch leaves beside the device's memory.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) modelled_time: Option<Duration>,
    pub(crate) charges: Option<Charges>,
    pub(crate) findings: Vec<Finding>,
    marks: SentMarks,
    withheld: Option<Snapshot>,
}

/// What a child has been told.
#[derive(Debug, Default)]
pub(crate) struct Told {
    has_chip: bool,
    memory: Known,
}

#[derive(Debug)]
struct InFlight {
    remote: Remote<Told>,
    callable: Arc<Callable>,
    /// No allocation is freed under the child.
    memory: Arc<AddressSpace>,
    arena: DeviceAddr,
    withheld: Option<Snapshot>,
}

/// The latest launch.
#[derive(Debug)]
enum Latest {
    InProcess,
    InFlight(Box<InFlight>),
    Ended(Box<Report>),
}

/// The parent's side.
#[derive(Debug)]
pub(crate) struct Isolated {
    pub(crate) sandbox: Sandbox<Told>,
    latest: Mutex<Latest>,
}

/// The code that a launch of `run` calls.
fn functions<'a>(run: &RunDescription, callable: &'a Callable) -> impl Iterator<Item = &'a Code> {
    let orchestration = Some(&callable.orchestration).filter(|_| run.orchestration != 0);
    let kernels = callable.kernels.iter().map(|it| &it.code);
    orchestration.into_iter().chain(kernels)
}

impl Isolated {
    pub(crate) fn new(config: &WorkerConfig) -> Self {
        Self {
            sandbox: Sandbox::new(Role::Simulator, config),
            latest: Mutex::new(Latest::InProcess),
        }
    }

    /// Begins a launch, and returns whether it is for a child.
    pub(crate) fn begin(&self, run: &RunDescription, callable: &Callable) -> bool {
        if !self.sandbox.is_used() {
            return false;
        }
        let is_foreign = functions(run, callable).any(Code::is_foreign);
        *lock(&self.latest) = match is_foreign {
            true => Latest::Ended(Box::default()),
            false => Latest::InProcess,
        };
        is_foreign
    }

    /// Reads the report of the latest launch, if a child has run that.
    pub(crate) fn report<T>(&self, read: impl FnOnce(&mut Report) -> T) -> Option<T> {
        match &mut *lock(&self.latest) {
            Latest::Ended(report) => Some(read(report)),
            _ => None,
        }
    }

    /// Ends the launch in flight with `report`. With none, its child is lost.
    fn end(&self, latest: &mut Latest, report: Option<Report>) {
        if let Latest::InFlight(mut launch) = std::mem::replace(latest, Latest::InProcess) {
            *latest = Latest::Ended(Box::new(report.unwrap_or_else(|| Report {
                findings: launch.remote.take_findings(),
                ..Report::default()
            })));
            self.sandbox.give_back(launch.remote);
        }
    }

    /// As [`Backend::kill`].
    pub(crate) fn kill(&self) -> bool {
        let latest = &mut *lock(&self.latest);
        if let Latest::InFlight(launch) = latest
            && launch.remote.kill()
        {
            self.end(latest, None);
        }
        matches!(latest, Latest::Ended(_))
    }
}

impl InFlight {
    /// Fails the run as the device would have, had the code that lost the child returned an error.
    fn latch_crash(&mut self) -> Result<()> {
        let fault = self.remote.blame(&self.callable)?;
        let arena = self.memory.find(self.arena, size_of::<RunDescription>())?.0;
        let arena = arena.words();
        if Fault::latched(arena).is_none() {
            // The child may have died half way through a fault of its own.
            arena.write(Layout::FAULT_STATE, &0u64);
            fault.latch(arena);
        }
        Ok(())
    }
}

impl Simulator {
    /// What the table of this process holds for `code`.
    pub(crate) fn entry(&self, code: &Code) -> Result<Entry> {
        match self.isolated.sandbox.takes(code) {
            true => Ok(Entry::InChild(code.id())),
            false => Entry::of(code),
        }
    }

    pub(crate) fn launch_in_child(
        &self,
        run: &RunDescription,
        callable: &Arc<Callable>,
    ) -> Result<()> {
        let sandbox = &self.isolated.sandbox;
        let memory = self.memory();
        let mut remote = sandbox.lend()?;
        match self.request(&mut remote, &memory, run, callable) {
            Ok(request) => {
                remote.send(&request, run.as_bytes());
                *lock(&self.isolated.latest) = Latest::InFlight(Box::new(InFlight {
                    remote,
                    callable: Arc::clone(callable),
                    memory,
                    arena: DeviceAddr(run.arena),
                    withheld: request.withheld,
                }));
                Ok(())
            }
            Err(error) => {
                remote.kill();
                sandbox.give_back(remote);
                Err(error)
            }
        }
    }

    fn request(
        &self,
        remote: &mut Remote<Told>,
        memory: &Arc<AddressSpace>,
        run: &RunDescription,
        callable: &Arc<Callable>,
    ) -> Result<Request> {
        let address = |code| {
            Ok(Arc::make_mut(&mut lock(&self.code))
                .add(self.entry(code)?)
                .0)
        };
        let addresses = || functions(run, callable).map(address).collect::<Result<_>>();
        let is_new = remote.select(callable, run.orchestration != 0)?;
        let has_chip = std::mem::replace(&mut remote.state.has_chip, true);
        let settings = || ChipSettings {
            name: self.chip.name.to_owned(),
            config: self.isolated.sandbox.config().clone(),
            has_marks: self.marks.is_some(),
        };
        Ok(Request {
            chip: (!has_chip).then(settings).map(Box::new),
            addresses: is_new.then(addresses).transpose()?,
            // SAFETY: no launch is in flight.
            memory: unsafe { remote.state.memory.catch_up(memory, &self.copies) }?,
            withheld: self.withheld.as_ref().map(|it| it.snapshot()),
        })
    }

    /// As [`Backend::wait`], if the latest launch is a child's.
    pub(crate) fn wait_for_child(&self, timeout: Duration) -> Option<Result<bool>> {
        let latest = &mut *lock(&self.isolated.latest);
        let launch = match latest {
            Latest::InProcess => return None,
            Latest::Ended(_) => return Some(Ok(true)),
            Latest::InFlight(launch) => launch,
        };
        let received = launch.remote.receive::<Result<Report, String>>(timeout);
        let mut report = match received {
            Ok(None) if launch.remote.count_wait(timeout).is_ok() => return Some(Ok(false)),
            Ok(Some((Ok(report), _))) => report,
            Ok(Some((Err(problem), _))) => return Some(Err(Error::unavailable(problem))),
            Ok(None) | Err(Lost) => {
                let latched = launch.latch_crash();
                if !launch.remote.kill() {
                    return Some(Err(Error::device("a kernel's process cannot be killed")));
                }
                self.isolated.end(latest, None);
                return Some(latched.map(|()| true));
            }
        };
        if let (Some(withheld), Some(before), Some(after)) =
            (&self.withheld, &launch.withheld, report.withheld.take())
        {
            withheld.follow(before, &after);
        }
        if let Some(marks) = &self.marks {
            marks.receive(std::mem::take(&mut report.marks));
        }
        self.isolated.end(latest, Some(report));
        Some(Ok(true))
    }

    /// The child's part of a launch.
    fn run_for_parent(&self, server: &Server, request: Request, run: &[u8]) -> Result<Report> {
        let run = RunDescription::read_from_bytes(run).map_err(|_| garbled("it is cut"))?;
        let callable = server.callable()?;
        if let Some(addresses) = request.addresses {
            let entries = functions(&run, callable).map(Entry::of);
            let entries = entries.collect::<Result<Vec<_>>>()?;
            *lock(&self.code) = Arc::new(Table::of(addresses.into_iter().zip(entries)));
        }
        request.memory.apply(&self.memory)?;
        if let (Some(withheld), Some(wanted)) = (&self.withheld, &request.withheld) {
            withheld.follow(&withheld.snapshot(), wanted);
        }
        let launch = || {
            // SAFETY: the promise made to the parent's simulator, whose memory and addresses these are.
            unsafe { self.launch(&run, callable) }?;
            while !self.wait(INTERVAL)? {
                server.beat();
            }
            Ok(())
        };
        match &self.withheld {
            Some(withheld) => self.memory().covering(withheld, launch)?,
            None => launch()?,
        }
        Ok(Report {
            modelled_time: self.modelled_time(),
            charges: self.charges(),
            findings: self.findings(),
            marks: self.marks.as_ref().map(Marks::send).unwrap_or_default(),
            withheld: self.withheld.as_ref().map(|it| it.snapshot()),
        })
    }
}

impl ChipSettings {
    fn open(mut self) -> Result<Simulator> {
        let mut chips = [Chip::A2A3, Chip::A5].into_iter();
        let chip = (chips.find(|it| it.name == self.name)).ok_or_else(|| garbled(&self.name))?;
        self.config.in_process = true;
        let mut simulator = Simulator::new(chip.name, chip, &self.config)?;
        simulator.marks = self.has_marks.then(Marks::default);
        Ok(simulator)
    }
}

/// Runs the launches that the parent of this process sends. It returns only with an error.
pub fn serve(ends: Ends) -> Result<()> {
    let mut server = Server::start(ends)?;
    let mut simulator = Err(garbled("it names no chip"));
    loop {
        let (mut request, run): (Request, _) = server.receive()?;
        if let Some(settings) = request.chip.take() {
            simulator = settings.open();
        }
        let report = match &simulator {
            Ok(simulator) => (simulator.run_for_parent(&server, request, &run))
                .map_err(|error| error.to_string()),
            Err(error) => Err(error.to_string()),
        };
        server.reply(&report, &[]);
    }
}
