//! Races that are planted in an orchestration show in the graph that its run records.

use serde_json::Value;
use simpler::device::{Orchestration, OrchestrationFn, Result, Task};
use simpler::{DataType, SimClock};

use crate::setups::Setup;
use crate::{rings, run_on_zeros};

const ROUNDS: usize = 20;

/// Each round has a temporary, so a small heap is recycled. Unless `SOUND`, a round reads it without
/// waiting for its creator, and the last task overwrites what the one before it reads.
fn rounds<const SOUND: bool>(o: &mut Orchestration) -> Result {
    let data = o.tensor(0)?;
    for round in 0..ROUNDS {
        let cell = data.slice(0, round..round + 1)?;
        o.manual_scope(|o| {
            let made = o.submit(Task::aiv(0).output(DataType::Uint32, &[8]))?;
            let (edge, [temporary]) = (SOUND.then_some(made.id()), made.outputs()?);
            o.submit(Task::aiv(0).inout(&temporary).inout(&cell).after(edge))
                .map(drop)
        })?;
    }
    let (rest, part) = (data.slice(0, 64..128)?, data.slice(0, 100..101)?);
    let reader = o.submit(Task::aiv(0).input(&rest))?.id();
    o.submit(
        Task::aiv(0)
            .inout(&part.manual_dep())
            .after(SOUND.then_some(reader)),
    )
    .map(drop)
}

#[test]
fn missing_edges_are_found_and_a_recycled_heap_is_not_blamed() {
    for (setup, heap) in [(Setup::Streamed, 4096), (Setup::HostBuilt, 1 << 20)] {
        let (worker, folder) = (
            setup.worker(SimClock::Virtual, |_| {}),
            tempfile::tempdir().unwrap(),
        );
        let mut config = rings(64, heap, 64);
        (config.enable_dep_gen, config.output_prefix) = (true, folder.path().into());
        let kinds = |orchestration: OrchestrationFn| {
            run_on_zeros(&worker, orchestration, |_| Ok(()), &config).unwrap();
            let report = crate::setups::hazards_in(folder.path());
            let report = serde_json::to_value(report).unwrap();
            assert_eq!(report["unjudged"], Value::Array(Vec::new()));
            Vec::from_iter(
                report["hazards"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|it| it["kind"].clone()),
            )
        };
        assert_eq!(kinds(rounds::<true>).len(), 0);
        let expected = [&["write_after_write"; ROUNDS][..], &["write_after_read"]].concat();
        assert_eq!(kinds(rounds::<false>), expected);
    }
}
