//! A plain store just outside a tensor fails a run that is not sanitized.

use simpler::findings::{Finding, Kind};
use simpler::{Args, DataType};

use super::script::Action::{BeginScope, EndScope, Submit};
use super::script::As::{InOut, Input, New, NewBytes};
use super::script::Do::{CopyBetween, Double, Store, StoreByte};
use super::script::{INOUT, INPUT, Rig, task};

/// The task and the index of the one finding, if there is any.
#[track_caller]
fn blamed(findings: &[Finding]) -> Option<(u64, i64)> {
    let [finding] = findings else {
        assert_eq!(findings, []);
        return None;
    };
    assert_eq!(finding.kind, Kind::OutOfBounds);
    assert_eq!((&*finding.access.kernel, &finding.other), ("steps", &None));
    let task = finding.access.task.as_ref().unwrap().id;
    Some((task, finding.access.tensor.as_ref().unwrap().index[1]))
}

#[test]
fn one_byte_beyond_either_end_is_found_whatever_the_size() {
    for rig in Rig::all(false) {
        for len in [1, 61, 1000, 1024, 4096] {
            let shape = [1, len as usize];
            let end = i32::try_from(len).unwrap();
            for at in [-1, 0, end - 1, end, end + 200] {
                let expected = (!(0..end).contains(&at)).then(|| (0, at.into()));
                let step = [StoreByte.at(1, at, 1)];
                let [mut before, mut own, mut next] = [(); 3].map(|()| vec![1u8; shape[1]]);
                let given = [Submit(task(&[0, 1, 2].map(|it| InOut.whole(it)), &step))];
                let args = Args::new()
                    .inout(&mut before, &shape)
                    .output(&mut own, &shape);
                let findings = rig.run_with(&given, args.inout(&mut next, &shape));
                assert_eq!(blamed(&findings), expected, "host tensors of {len}");

                let buffers = [(); 3].map(|()| rig.worker.zeros(DataType::Uint8, &shape).unwrap());
                let findings = rig.run_with(&given, buffers.iter().fold(Args::new(), Args::device));
                assert_eq!(blamed(&findings), expected, "device buffers of {len}");

                let new = [Submit(task(&[NewBytes.row(len); 3], &step))];
                assert_eq!(blamed(&rig.run(&new)), expected, "outputs of {len}");
            }
        }
    }
}

#[test]
fn a_store_of_what_was_read_beyond_a_tensor_is_found() {
    for rig in Rig::all(false) {
        let tensors = [Input.whole(INPUT), InOut.whole(INOUT)];
        for what in [Double, CopyBetween] {
            let actions = [Submit(task(&tensors, &[what.at(1, 32 * 64, 1)]))];
            assert_eq!(blamed(&rig.run(&actions)), Some((0, 0)));
        }
    }
}

#[test]
fn a_full_heap_holds_as_much_as_on_a_chip_and_blames_the_task_that_ran_on() {
    for mut rig in Rig::all(false) {
        rig.config.runtime_env.ring_heap = [4096; 4];
        let script = |longest| {
            let fill = |count| Submit(task(&[New.row(256)], &[Store.at(0, 0, count)]));
            let scope = |second| {
                [
                    BeginScope,
                    fill(256),
                    fill(second),
                    fill(256),
                    fill(256),
                    EndScope,
                ]
            };
            [scope(256), scope(longest), scope(256)].concat()
        };
        assert_eq!(rig.run(&script(256)), []);
        let culprit = if rig.is_streamed { 1 << 32 | 5 } else { 5 };
        for longest in [257, 600] {
            assert_eq!(blamed(&rig.run(&script(longest))), Some((culprit, 256)));
        }
    }
}
