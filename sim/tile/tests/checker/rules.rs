//! The rules that the planted kernels do not reach.

use simpler_abi::CoreKind::{Aic, Aiv};
use simpler_abi::DataType::{Float32, Int32};
use simpler_abi::pmu::Pipe::{Cube, Mte1, Mte2, Mte3, Vector};
use simpler_tile::Buffer::{self, L0A, L0B, L0C, L1, Ub};
use simpler_tile::Operand::Tile as T;
use simpler_tile::check::{Depth, Halt};
use simpler_tile::{Element, Event, Fifo, OutOfRange, Tile, Transfer, Use};

use crate::kernels::Step::{Add, Barrier, Fill, Get, Load, Multiply, Set, Store, Wait};
use crate::kernels::{Rows, flag, order};
use crate::{Run, moved, number, tensor, tile, view};

/// 8 by 8, and so 256 bytes.
fn square(buffer: Buffer, offset: u64) -> Tile {
    tile(buffer, Float32, 8, 8, offset)
}

fn with_rows(tile: Tile, valid_rows: u32) -> Tile {
    Tile { valid_rows, ..tile }
}

fn rows(which: u64) -> Rows {
    Rows {
        address: tensor(which),
        pitch: 8,
    }
}

fn vector_core() -> Run {
    Run::new(Aiv, false, Depth::All)
}

impl Run {
    /// Takes the messages so far.
    fn said(&self) -> Vec<String> {
        let faults = self.notes.faults.take();
        faults.iter().map(|it| it.message()).collect()
    }

    #[track_caller]
    fn assert_said(&self, words: &[&str]) {
        let said = self.said();
        let has_all = said.iter().zip(words).all(|(it, word)| it.contains(word));
        assert!(said.len() == words.len() && has_all, "{said:#?}");
    }

    /// Takes the transfers so far, as runs from the first tensor's start.
    fn moved(&self) -> Vec<(Use, u64, u64)> {
        let mut runs = Vec::new();
        for (kind, footprint) in self.notes.transfers.take() {
            let all = footprint.runs();
            runs.extend(all.map(|it| (kind, it.start - tensor(0), it.end - it.start)));
        }
        runs
    }
}

#[test]
fn each_buffer_ends_where_the_chips_does() {
    for (buffer, sizes) in [
        (Ub, [192, 256]),
        (L1, [512, 512]),
        (L0A, [64, 64]),
        (L0B, [64, 64]),
        (L0C, [128, 256]),
        (Buffer::Bias, [1, 4]),
        (Buffer::Scaling, [2, 4]),
    ] {
        for (is_a5, kib) in [false, true].into_iter().zip(sizes) {
            let mut run = Run::new(if buffer == Ub { Aiv } else { Aic }, is_a5, Depth::Bounds);
            let at = |offset| Tile {
                buffer_bytes: 1 << 20,
                ..tile(buffer, Float32, 32, 8, offset)
            };
            let last = kib * 1024 - 1024;
            assert_eq!(run.step(&Fill(at(last))), Ok(()));
            assert_eq!(run.step(&Fill(at(last + 512))), Err(Halt::Stopped));
            run.assert_said(&[&format!("({kib} KiB)")]);
            // Rows that nothing touches may lie beyond.
            assert_eq!(run.step(&Fill(with_rows(at(last + 512), 16))), Ok(()));
            assert!(run.notes.faults.take()[0].is_advice());
        }
    }
}

#[test]
fn each_buffer_has_its_own_alignment() {
    for (buffer, bytes) in [
        (Ub, 32),
        (L1, 32),
        (L0A, 512),
        (L0B, 512),
        (L0C, 64),
        (Buffer::Bias, 64),
        (Buffer::Scaling, 64),
    ] {
        let mut run = Run::new(if buffer == Ub { Aiv } else { Aic }, false, Depth::Bounds);
        assert_eq!(run.step(&Fill(square(buffer, bytes))), Ok(()));
        assert_eq!(
            run.step(&Fill(square(buffer, bytes / 2))),
            Err(Halt::Stopped)
        );
        let fix = format!("place the tile at a multiple of {bytes}, such as {bytes:#x}");
        assert_eq!(run.notes.faults.take()[0].fix(), fix);
    }
}

#[test]
fn neither_kind_of_core_has_the_others_arithmetic() {
    for is_a5 in [false, true] {
        let mut run = Run::new(Aic, is_a5, Depth::Bounds);
        let [staged, left, right, sums] = [L1, L0A, L0B, L0C].map(|it| square(it, 0));
        assert_eq!(run.instruction("TRELU", &[T(sums); 2]), Err(Halt::Stopped));
        assert_eq!(run.step(&Add(staged, staged, staged)), Err(Halt::Stopped));
        run.assert_said(&["no TRELU, and gives that a tile in L0C", "no TADD"]);
        let mut run = Run::new(Aiv, is_a5, Depth::Bounds);
        assert_eq!(
            run.step(&Multiply(sums, None, left, right)),
            Err(Halt::Stopped)
        );
        run.assert_said(&["vector core, which has no L0C"]);
    }
}

#[test]
fn a_waiver_never_lets_a_tile_leave_the_simulators_memory() {
    let mut run = vector_core();
    run.notes.waives = true;
    assert_eq!(run.step(&Fill(square(Ub, 4))), Ok(()));
    assert_eq!(run.step(&Fill(square(Ub, 1 << 20))), Err(Halt::Unmapped));
    let unplaced = Tile {
        offset: u64::MAX - 7,
        valid_rows: u32::MAX,
        ..square(Ub, 0)
    };
    assert_eq!(run.step(&Fill(unplaced)), Err(Halt::Unmapped));
    run.assert_said(&["not aligned to 32", "at 0x100000 of UB", "no place in UB"]);
}

#[test]
fn a_core_has_only_its_own_buffers_but_an_a5s_moves_reach_the_others() {
    for is_a5 in [false, true] {
        for (kind, own, other) in [(Aic, L0C, Ub), (Aiv, Ub, L1)] {
            let mut run = Run::new(kind, is_a5, Depth::Races);
            let load = Load(square(other, 0), rows(0));
            assert_eq!(run.step(&load), Err(Halt::Stopped));
            run.assert_said(&[&format!("which has no {other}")]);
            assert_eq!(run.moved(), []);
            let operands = [T(square(other, 0)), T(square(own, 0))];
            assert_eq!(run.instruction("TMOV", &operands).is_ok(), is_a5);
        }
    }
}

#[test]
fn a_race_names_both_accesses_and_a_flag_that_is_free() {
    let mut run = Run::new(Aiv, false, Depth::Races);
    let [a, b] = [0x100, 0x200].map(|it| square(Ub, it));
    run.steps(&order(Mte2, Vector, 0)).unwrap();
    run.steps(&[Load(a, rows(0)), Add(b, a, b), Add(b, b, b)])
        .unwrap();
    let [race] = run.notes.faults.take()[..] else {
        panic!("not one fault")
    };
    assert_eq!(
        race.message(),
        "reads byte 0x100 of UB with TADD on PIPE_V, while an earlier TLOAD on PIPE_MTE2 may still \
         write it"
    );
    assert_eq!(
        race.fix(),
        "call set_flag(PIPE_MTE2, PIPE_V, EVENT_ID1) after the TLOAD, and \
         wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID1) before the TADD"
    );
}

#[test]
fn a_loop_over_other_tiles_does_not_hide_a_race() {
    let [a, b, c] = [0, 256, 512].map(|it| square(Ub, it));
    for depth in [Depth::Races, Depth::All] {
        let mut run = Run::new(Aiv, true, depth);
        run.step(&Fill(a)).unwrap();
        (run.steps(&[Fill(b), Barrier(Some(Vector)), Fill(c)].repeat(5000))).unwrap();
        run.step(&Store(rows(0), a)).unwrap();
        let others = Vec::from_iter(run.notes.faults.take().iter().map(|it| it.other));
        assert!(
            matches!(others[..], [Some(fill)] if fill.site == 0),
            "{others:?}"
        );
    }
}

#[test]
fn a_race_is_found_across_as_many_different_tiles_as_the_manual_says() {
    let at = |index: u64| tile(Ub, Float32, 1, 8, 32 * index);
    for (depth, count) in [(Depth::Races, 128), (Depth::All, 2048)] {
        let mut run = Run::new(Aiv, true, depth);
        for index in 0..2 * count + 2 {
            run.step(&Fill(at(index))).unwrap();
            if let Some(first) = (index + 1).checked_sub(count) {
                run.step(&Load(at(first), rows(0))).unwrap();
                run.assert_said(&["earlier TEXPANDS"]);
            }
        }
    }
}

#[test]
fn work_behind_a_wait_follows_a_set_that_comes_later_in_the_program() {
    let [a, b] = [0, 256].map(|it| square(Ub, it));
    let loaded = flag(Mte2, Vector, 0);
    let mut run = Run::new(Aiv, false, Depth::Races);
    run.steps(&[Load(a, rows(0)), Wait(loaded), Fill(a), Set(loaded)])
        .unwrap();
    run.assert_said(&[]);
    run.steps(&[Store(rows(1), b), Wait(loaded), Fill(b), Set(loaded)])
        .unwrap();
    run.assert_said(&["earlier TSTORE"]);
}

#[test]
fn automatic_flags_unit_flags_and_atomic_sums_need_none_of_the_kernels() {
    let a = square(Ub, 0);
    let mut run = vector_core();
    run.settings.is_automatic = true;
    run.steps(&[Load(a, rows(0)), Add(a, a, a), Store(rows(0), a)])
        .unwrap();
    run.checker.finish(&run.notes).unwrap();
    run.settings.is_automatic = false;
    run.settings.is_atomic_add = true;
    run.steps(&[Store(rows(0), a); 2]).unwrap();
    run.assert_said(&[]);

    for has_unit_flag in [false, true] {
        let mut run = Run::new(Aic, false, Depth::Races);
        let sums = square(L0C, 0);
        let product = Multiply(sums, None, square(L0A, 0), square(L0B, 0));
        run.settings.has_unit_flag = has_unit_flag;
        run.steps(&[product, Store(rows(0), sums), product])
            .unwrap();
        assert_eq!(run.said().len(), if has_unit_flag { 0 } else { 2 });
    }
}

#[test]
fn only_an_a2a3s_vector_pipe_is_advised_to_wait_for_itself() {
    let a = square(Ub, 0);
    for is_a5 in [false, true] {
        let mut run = Run::new(Aiv, is_a5, Depth::All);
        run.step(&Fill(a)).unwrap();
        run.instruction("TABS", &[T(a), T(a)]).unwrap();
        let advice = Vec::from_iter(run.notes.faults.take().iter().map(|it| it.is_advice()));
        assert_eq!(advice, vec![true; usize::from(!is_a5)]);
    }
}

#[test]
fn unwritten_rows_are_a_fault_only_once_they_are_stored() {
    for stored in [3, 4] {
        let mut run = Run::new(Aic, false, Depth::All);
        let [staged, left, right, sums] = [L1, L0A, L0B, L0C].map(|it| square(it, 0));
        run.steps(&[Load(with_rows(staged, 3), rows(0)), Fill(right)])
            .unwrap();
        run.steps(&order(Mte2, Mte1, 0)).unwrap();
        run.instruction("TMOV", &[T(left), T(staged)]).unwrap();
        run.steps(&order(Mte1, Cube, 0)).unwrap();
        run.steps(&[Multiply(sums, None, left, right), Barrier(None)])
            .unwrap();
        run.step(&Store(rows(1), with_rows(sums, stored))).unwrap();
        let words = ["0x60 of L1 with TMOV, but nothing has written it, and TSTORE uses"];
        run.assert_said(&words[..stored as usize - 3]);
    }
}

#[test]
fn padding_counts_as_written_only_if_the_tile_has_a_pad_value() {
    let a = square(Ub, 0);
    for (is_padded, fills) in [(false, false), (true, false), (false, true)] {
        let mut run = vector_core();
        let part = Tile {
            is_padded,
            valid_cols: 5,
            ..with_rows(a, 6)
        };
        run.steps(&[Load(part, rows(0)), Barrier(None)]).unwrap();
        if fills {
            (run.instruction("TFILLPAD_INPLACE", &[T(a), T(part)])).unwrap();
        }
        run.steps(&[Barrier(None), Store(rows(1), a)]).unwrap();
        assert_eq!(run.said().len(), usize::from(!is_padded && !fills));
    }
}

#[test]
fn an_unknown_instruction_raises_no_alarm_then_or_later() {
    let [a, b] = [0, 256].map(|it| square(Ub, it));
    let mut run = vector_core();
    run.step(&Load(a, rows(0))).unwrap();
    run.instruction("TUNHEARD_OF", &[T(a), T(b)]).unwrap();
    run.steps(&[Store(rows(0), a), Store(rows(1), b), Get(b)])
        .unwrap();
    run.assert_said(&[]);
}

#[test]
fn every_instruction_that_has_a_hook_is_known() {
    let hooks = concat!(env!("CARGO_MANIFEST_DIR"), "/../../include/pto_hooks");
    let text = std::fs::read_to_string(format!("{hooks}/instructions.h")).unwrap();
    let names = text.split("_HOOK(").filter_map(|rest| {
        let name = rest.split([')', ',']).next()?;
        (name.len() > 2 && name.bytes().all(|it| !it.is_ascii_lowercase())).then_some(name)
    });
    let names = Vec::from_iter(names.filter(|it| !["TPRINT", "TPREFETCH"].contains(it)));
    assert!(names.len() > 120, "{names:?}");
    for name in names {
        let is_product = name.contains("MATMUL") || name.contains("GEMV");
        let (kind, buffers) = match is_product {
            true => (Aic, [L0C, L0A, L0B, Buffer::Bias, L1, L1]),
            false => (Aiv, [Ub; 6]),
        };
        // Each uses its first tile, which some other pipe is still busy with.
        let races = |count: usize| {
            let mut run = Run::new(kind, true, Depth::Races);
            let tiles = (0..count).map(|it| square(buffers[it], 512 * it as u64));
            let mut operands = Vec::from_iter(tiles.map(T));
            operands.extend([number(0); 2]);
            let first = square(buffers[0], 0);
            run.steps(&[Fill(first), Load(first, rows(1))]).unwrap();
            run.said();
            if name == "TCI" {
                operands.pop();
            } else if name == "TSTORE" {
                operands.insert(0, view(rows(2), &first));
            }
            run.instruction(name, &operands).unwrap();
            !run.said().is_empty()
        };
        assert!((1..=6).any(races), "{name}");
    }
}

#[test]
fn a_gather_or_a_scatter_touches_what_its_indices_choose() {
    let indices = tile(Ub, Int32, 1, 8, 256);
    let table = view(rows(0), &square(Ub, 0));
    let line = Tile {
        valid_cols: 4,
        ..with_rows(square(Ub, 0), 1)
    };
    let mut run = Run::new(Aiv, true, Depth::Races);
    let addresses = (indices.address..).step_by(4);
    run.notes.indices = addresses.zip([2, 3, 70, u32::MAX.into()]).collect();
    for (out_of_range, rest) in [
        (OutOfRange::Skip, &[][..]),
        (OutOfRange::Clamp, &[63, 63]),
        (OutOfRange::Wrap, &[6, 63]),
    ] {
        run.settings.out_of_range = out_of_range;
        (run.instruction("MSCATTER", &[table, T(line), T(indices)])).unwrap();
        let mut expected = vec![(Use::Write, 8, 8)];
        expected.extend(rest.iter().map(|it| (Use::Write, 4 * it, 4)));
        assert_eq!(run.moved(), expected);
    }
    run.settings.out_of_range = OutOfRange::Follow;
    let result = run.instruction("MGATHER", &[T(line), table, T(indices)]);
    assert_eq!(result, Err(Halt::Stopped));
    run.notes.transfers.take();

    run.settings.is_by_row = true;
    let three = with_rows(line, 3);
    (run.instruction("MGATHER", &[T(three), table, T(indices)])).unwrap();
    assert_eq!(run.moved(), [2, 3, 70].map(|it| (Use::Read, 32 * it, 16)));
}

#[test]
fn packed_elements_take_half_a_byte() {
    let packed = Tile {
        element: Element {
            code: Element::PACKED,
            bytes: 1,
        },
        valid_rows: 2,
        ..tile(L0A, Float32, 16, 64, 64 * 1024 - 512)
    };
    let mut run = Run::new(Aic, true, Depth::Races);
    let pitch = 80;
    run.step(&Load(packed, Rows { pitch, ..rows(0) })).unwrap();
    assert_eq!(run.moved(), [(Use::Read, 0, 32), (Use::Read, 40, 32)]);
}

#[test]
fn a_put_orders_its_own_halves_and_the_next_load_but_not_the_return() {
    let a = square(Ub, 0);
    let mut run = vector_core();
    let operands = [view(rows(1), &a), view(rows(0), &a), T(a)];
    run.instruction("TPUT", &operands).unwrap();
    run.instruction("TPUT", &operands).unwrap();
    let each = [(Use::Read, 0, 256), (Use::Write, 8192, 256)];
    assert_eq!(run.moved(), each.repeat(2));
    run.checker.finish(&run.notes).unwrap();
    run.assert_said(&["returns while TPUT on PIPE_MTE3"]);
}

#[test]
fn a_plain_access_of_global_memory_races_with_a_transfer() {
    let a = square(Ub, 0);
    let mut run = vector_core();
    run.step(&Load(a, rows(0))).unwrap();
    run.scalar(tensor(0), false).unwrap();
    run.scalar(tensor(0) + 256, true).unwrap();
    run.assert_said(&[]);
    run.scalar(tensor(0) + 252, true).unwrap();
    run.assert_said(&["writes global memory with scalar store"]);
}

#[test]
fn a_queue_has_slots_in_global_memory_and_tiles_that_it_places_itself() {
    let fifo = Fifo {
        address: tensor(0),
        slot_bytes: 1024,
        slots: 2,
        id: 3,
        has_unit_flag: false,
    };
    let transfer = |tile| Transfer {
        fifo,
        tile: Some(tile),
        is_split: false,
    };
    let popped = moved(square(Ub, 0), 1 << 30);
    let sum = square(Ub, 0);
    let mut run = Run::new(Aiv, false, Depth::Races);
    for _ in 0..3 {
        run.event(Event::Pop(transfer(&popped))).unwrap();
        run.steps(&order(Mte2, Vector, 0)).unwrap();
        run.step(&Add(sum, popped, popped)).unwrap();
        run.steps(&order(Vector, Mte3, 0)).unwrap();
        run.event(Event::Push(transfer(&sum))).unwrap();
    }
    run.assert_said(&[]);
    assert_eq!(run.moved(), [0, 1024, 0].map(|it| (Use::Write, it, 256)));
    run.event(Event::Pop(transfer(&popped))).unwrap();
    (run.instruction("TABS", &[T(sum), T(popped)])).unwrap();
    run.event(Event::Push(transfer(&sum))).unwrap();
    run.assert_said(&["earlier TPOP", "earlier TABS"]);
}
