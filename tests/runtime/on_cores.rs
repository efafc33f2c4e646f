//! The scheduler on the cores of an a5: when it is chosen, and what it records.

use simpler::device::{Orchestration, OrchestrationFn, Result, Task};
use simpler::{Args, CallConfig, Platform, Runtime, Scheduler, SimClock};

use crate::setups::Setup;
use crate::{register, worker_with};

fn plain(o: &mut Orchestration) -> Result {
    let first = o.submit(&Task::aiv(0))?.id();
    o.submit(Task::dummy().after([first])).map(drop)
}

#[test]
fn the_host_says_which_scheduler_it_chose_and_why() {
    let [allowed, barred, streamed] = [Setup::OnCores, Setup::HostBuilt, Setup::Streamed]
        .map(|setup| setup.worker(SimClock::Wall, |_| {}));
    let a2a3 = worker_with(Platform::A2a3Sim, |config| {
        config.runtime = Runtime::HostBuildGraph
    });
    let gangs = Some("the graph has MIX or SPMD tasks");
    let cases: [(_, OrchestrationFn, _, _); 7] = [
        (
            &allowed,
            plain,
            Scheduler::Aicore,
            Some("every task takes one core"),
        ),
        (
            &allowed,
            |o| o.submit(Task::aiv(0).blocks(2)).map(drop),
            Scheduler::Aicpu,
            gangs,
        ),
        (
            &allowed,
            |o| o.submit(&Task::mix(None, Some(0), Some(0))).map(drop),
            Scheduler::Aicpu,
            gangs,
        ),
        (
            &allowed,
            |_| Ok(()),
            Scheduler::Aicore,
            Some("every task takes one core"),
        ),
        (
            &barred,
            plain,
            Scheduler::Aicpu,
            Some("the on-core scheduler is turned off"),
        ),
        (&streamed, plain, Scheduler::Aicpu, None),
        (&a2a3, plain, Scheduler::Aicpu, None),
    ];
    for (worker, orchestration, scheduler, reason) in cases {
        let callable = register(worker, orchestration, |_| Ok(()));
        let outcome = worker
            .run(&callable, Args::new(), &CallConfig::default())
            .unwrap();
        assert_eq!(
            (outcome.scheduler, outcome.scheduler_reason),
            (scheduler, reason)
        );
    }
}

#[cfg(feature = "dfx")]
#[test]
fn no_record_outlives_an_abandoned_run() {
    use crate::diagnostics::read_swimlane;
    use crate::setups::{CLOCKS, swimlane_into};

    fn then_hang(o: &mut Orchestration) -> Result {
        let data = o.tensor(0)?;
        (0..10).try_for_each(|index| o.submit(Task::aiv(0).inout(&data).scalar(index)).map(drop))
    }
    fn last_hangs(k: &simpler::device::Kernel) -> Result {
        while k.scalar::<i32>(0)? == 9 {
            std::thread::park();
        }
        Ok(())
    }
    for clock in CLOCKS {
        let worker = Setup::OnCores.worker(clock, |config| {
            config.scheduler_timeout = std::time::Duration::from_millis(500)
        });
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let config = swimlane_into(folder);
        crate::run_chain(&worker, 5, &config);
        let error = crate::run_on_zeros(&worker, then_hang, last_hangs, &config).unwrap_err();
        crate::assert_says(&error, &["has not returned in task t9"]);
        assert_eq!(read_swimlane(folder).tasks.len(), 9);

        let spmd = register(
            &worker,
            |o| o.submit(Task::aiv(0).blocks(2)).map(drop),
            |_| Ok(()),
        );
        worker.run(&spmd, Args::new(), &config).unwrap();
        let by_aicpu = read_swimlane(folder);
        assert_eq!((by_aicpu.tasks.len(), by_aicpu.lifecycle.len()), (2, 0));
        assert!(by_aicpu.schedulers.iter().all(|it| it.core.is_none()));

        crate::run_chain(&worker, 2, &config);
        let by_cores = read_swimlane(folder);
        assert_eq!(
            (
                by_cores.tasks.len(),
                by_cores.lifecycle.len(),
                by_cores.schedulers.len()
            ),
            (2, 3, 1)
        );
    }
}
