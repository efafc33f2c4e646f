//! What a sanitized run sees of Rust kernels.

use simpler::device::{Orchestration, OrchestrationFn, Result, Task};
use simpler::findings::Kind;
use simpler::{DataType, Platform};

use crate::{increment, run_on_zeros, worker_with};

fn twice(o: &mut Orchestration, ordered: bool) -> Result {
    let data = o.tensor(0)?;
    let first = o.submit(Task::aiv(0).no_dep(&data))?.id();
    o.submit(Task::aiv(0).no_dep(&data).after(ordered.then_some(first)))?;
    Ok(())
}

#[test]
fn loads_and_stores_are_judged_at_their_lines() {
    let worker = worker_with(Platform::A2a3Sim, |it| it.sanitize = true);
    let kinds = |orchestration: OrchestrationFn| {
        let result = run_on_zeros(&worker, orchestration, increment, &Default::default());
        let findings = result.map_or_else(|it| it.findings().to_vec(), |_| Vec::new());
        for finding in &findings {
            assert!(
                finding
                    .access
                    .source
                    .as_ref()
                    .unwrap()
                    .file
                    .ends_with("main.rs")
            );
        }
        let mut kinds = Vec::from_iter(findings.iter().map(|it| it.kind));
        kinds.dedup();
        kinds
    };
    assert_eq!(kinds(|o| twice(o, true)), []);
    assert_eq!(kinds(|o| twice(o, false)), [Kind::TaskRace]);
    assert_eq!(
        kinds(|o| o.submit(Task::aiv(0).output_filled(1u32, &[9])).map(drop)),
        []
    );
    assert_eq!(
        kinds(|o| o
            .submit(Task::aiv(0).output(DataType::Uint32, &[9]))
            .map(drop)),
        [Kind::UninitializedRead]
    );
    let shared: OrchestrationFn = |o| {
        let data = o.tensor(0)?;
        o.submit(Task::aiv(0).inout(&data).blocks(2)).map(drop)
    };
    assert_eq!(kinds(shared), [Kind::BlockRace]);
}
