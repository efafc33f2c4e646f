//! The executor against plain loops, with each set of vector instructions that this CPU has.

mod cases;
mod plain;

use simpler_abi::DataType::{self, Bfloat16, Float16, Float32, Int8, Uint16};
use simpler_tile::{Executor, Global, GlobalLayout, Operand, Outcome, Scalar, Tile};
use zerocopy::IntoBytes;

use cases::{Case, FLOATS, ND};
use plain::{Memory, in_tile, type_of};

const KINDS: [fn(&mut Case); 6] = [
    Case::transfer,
    Case::movement,
    Case::product,
    Case::arithmetic,
    Case::reduction,
    Case::conversion,
];

/// Runs the case that `make` makes of each seed. Each executor must leave all memory as plain loops
/// do, or else decline and leave it as it was. It returns how many cases were declined.
fn compare(seeds: u64, make: impl Fn(&mut Case)) -> usize {
    let mut words = vec![0_u64; 1 << 17];
    let base = words.as_ptr().addr() as u64;
    let mut executors = Executor::all();
    let mut declined = 0;
    for seed in 0..seeds {
        let mut case = Case::new(seed, base);
        make(&mut case);
        let (instruction, before) = (case.instruction(), &case.memory.bytes);
        let mut expected = None;
        for executor in &mut executors {
            let memory = &mut words.as_mut_bytes()[..before.len()];
            memory.copy_from_slice(before);
            memory.as_mut_ptr().expose_provenance();
            // SAFETY: the operands' buffers lie in `memory`.
            let outcome = unsafe { executor.execute(&instruction) };
            let context = || format!("seed {seed}, {}: {instruction:?}", executor.name());
            if outcome == Outcome::Declined {
                assert!(memory == before, "{}", context());
                continue;
            }
            let expected = expected.get_or_insert_with(|| {
                let bytes = before.clone();
                let mut expected = Memory { base, bytes };
                expected.execute(&instruction);
                expected
            });
            let bytes = memory.to_vec();
            let at = first_difference(&Memory { base, bytes }, expected, &case.operands[0]);
            assert_eq!(at, None, "{}", context());
        }
        declined += usize::from(expected.is_none());
    }
    declined
}

/// The first offset at which two memories differ, other than in which NaN a result is.
fn first_difference(found: &Memory, expected: &Memory, result: &Operand) -> Option<usize> {
    let element = result.tile().map(|it| it.element);
    let data_type = type_of(element.unwrap_or_else(|| result.global().unwrap().element));
    let is_nan = |memory: &Memory, at: usize| {
        let place = (memory.base + (at - at % data_type.size()) as u64, data_type);
        FLOATS.contains(&data_type) && memory.get(place).is_nan()
    };
    let mut differences =
        (0..found.bytes.len()).filter(|&at| found.bytes[at] != expected.bytes[at]);
    differences.find(|&at| !(is_nan(found, at) && is_nan(expected, at)))
}

#[test]
fn loads_and_stores_agree() {
    assert_eq!(compare(600, Case::transfer), 0);
}

#[test]
fn moves_between_layouts_agree() {
    assert_eq!(compare(1000, Case::movement), 0);
}

#[test]
fn products_agree() {
    assert_eq!(compare(300, Case::product), 0);
    assert_eq!(compare(1, Case::deep_product), 0);
}

#[test]
fn arithmetic_agrees() {
    assert_eq!(compare(800, Case::arithmetic), 0);
}

#[test]
fn reductions_agree() {
    assert_eq!(compare(400, Case::reduction), 0);
}

#[test]
fn conversions_agree() {
    assert_eq!(compare(600, Case::conversion), 0);
}

/// An instruction on 65,536 values, whose bits `bits` gives.
fn sweep(case: &mut Case, name: &str, types: [DataType; 2], bits: impl Fn(u64) -> u64) {
    let [to, from] = types.map(|data_type| case.tile(data_type, (256, 256), ND));
    for index in 0..1 << 16 {
        let place = in_tile(&from, index / 256, index % 256);
        case.memory.set_bits(place, bits(index.into()));
    }
    case.set(name, &[to, from]);
}

#[test]
fn every_16_bit_float_and_each_tie_between_two_is_converted_exactly() {
    for narrow in [Float16, Bfloat16] {
        assert_eq!(
            compare(1, |case| sweep(case, "CVT", [Float32, narrow], |it| it)),
            0
        );
        for beside in [-1, 0, 1] {
            let tie = |bits| {
                let [low, high] = [bits, bits + 1].map(|it| plain::decode(narrow, it));
                plain::encode(Float32, low.midpoint(high)).wrapping_add_signed(beside)
            };
            assert_eq!(
                compare(1, |case| sweep(case, "CVT", [narrow, Float32], tie)),
                0
            );
        }
    }
}

#[test]
fn exponentials_are_those_of_double_precision() {
    let across_all_floats = |case: &mut Case| {
        let low = case.rng.u64(..1 << 16);
        sweep(case, "EXP", [Float32; 2], |high| high << 16 | low);
    };
    assert_eq!(compare(16, across_all_floats), 0);
}

#[test]
fn a_float_that_no_integer_holds_is_left_to_the_library() {
    for value in [128.0, -129.0, f64::NAN] {
        let bits = |index| plain::encode(Float32, if index == 60_000 { value } else { 1.0 });
        assert_eq!(
            compare(1, |case| sweep(case, "CVT", [Int8, Float32], bits)),
            1
        );
    }
}

/// An instruction on tiles of 16 by 16 floats, whose last operand says that it has `rows` rows.
fn with_rows(case: &mut Case, name: &str, rows: u32) {
    let [to, a, mut b] = [0, 1, 2].map(|_| case.tile(Float32, (16, 16), ND));
    b.valid_rows = rows;
    let column = Tile { valid_cols: 8, ..b };
    let global = Operand::Global(Global {
        address: a.address,
        shape: [1, 1, 1, rows.into(), 16],
        strides: [128, 1, 1, 16, 1],
        element: a.element,
        layout: GlobalLayout::Nd,
    });
    let zero = Operand::Scalar(Scalar {
        bits: 0,
        element: Uint16.into(),
    });
    let [to, a, b, column] = [to, a, b, column].map(Operand::Tile);
    case.name = name.to_owned();
    case.operands = match name {
        "TLOAD" => vec![to, global],
        "TSTORE" => vec![global, to],
        "TEXTRACT" => vec![to, b, zero, zero],
        "TMIN" => vec![to, a, b],
        "TMOV" | "TEXP" => vec![to, b],
        _ => vec![to, a, column],
    };
}

#[test]
fn what_the_library_would_assert_on_is_left_to_it() {
    let is_declined = |name, rows, has_assertions| {
        let make = |case: &mut Case| {
            with_rows(case, name, rows);
            case.settings.has_assertions = has_assertions;
        };
        compare(1, make) == 1
    };
    for name in [
        "TLOAD",
        "TSTORE",
        "TEXTRACT",
        "TMIN",
        "TMOV",
        "TEXP",
        "TROWEXPANDMUL",
    ] {
        assert!(is_declined(name, 8, true), "{name}");
        assert!(!is_declined(name, 16, true), "{name}");
        assert!(!is_declined(name, 8, false), "{name}");
    }
    assert!(is_declined("TROWEXPANDDIV", 16, true));
    assert!(!is_declined("TROWEXPANDDIV", 16, false));
}

fn random_tile(case: &mut Case) -> &mut Tile {
    KINDS[case.rng.usize(..KINDS.len())](case);
    let tiles = case
        .operands
        .iter_mut()
        .filter_map(|operand| match operand {
            Operand::Tile(tile) => Some(tile),
            _ => None,
        });
    case.rng.choice(Vec::from_iter(tiles)).unwrap()
}

#[test]
fn tiles_that_overlap_give_the_result_of_program_order_or_are_declined() {
    let declined = compare(600, |case| {
        let offset = 64 + 32 * case.rng.u64(..3);
        let base = case.memory.base;
        let tile = random_tile(case);
        (tile.address, tile.offset) = (base + offset, offset);
    });
    assert!((100..500).contains(&declined), "{declined}");
}

#[test]
fn absurd_tiles_are_declined_or_done_as_plain_loops_would() {
    let declined = compare(1200, |case| {
        let value = [0, 1, 7, 65_536, u32::MAX][case.rng.usize(..5)];
        let field = case.rng.u8(..7);
        let tile = random_tile(case);
        match field {
            0 => tile.valid_rows = value,
            1 => tile.valid_cols = value,
            2 => tile.rows = value & !7,
            3 => tile.cols = value & !7,
            4 => tile.buffer_bytes = value & 7,
            5 => (tile.address, tile.offset) = (value.into(), u64::MAX - u64::from(value)),
            _ => tile.element.code = 255,
        }
    });
    assert!((700..1200).contains(&declined), "{declined}");
}

#[test]
fn a_view_of_global_memory_that_no_process_has_is_declined() {
    let declined = compare(200, |case| {
        case.transfer();
        for operand in &mut case.operands {
            let Operand::Global(global) = operand else {
                continue;
            };
            match case.rng.u8(..4) {
                0 => global.address = 0,
                1 => global.shape[case.rng.usize(..5)] = case.rng.i64(-1..=0),
                2 => global.strides[case.rng.usize(..5)] = -1,
                _ => global.address = u64::MAX - 7,
            }
        }
    });
    assert_eq!(declined, 200);
}
