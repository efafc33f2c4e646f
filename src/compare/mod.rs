//! Compares a tensor with what was expected of it.

mod verdict;

use simpler_abi::POISON;
use simpler_analysis::dump_viewer::{Number, elements};

pub(crate) use verdict::{Checked, Verdict};

use crate::DataType;
use crate::meter::Meter;

/// Elements that one thread judges at a time.
const PART: usize = 1 << 18;

/// How far an element may be from the one expected: `atol + rtol * |expected|`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tolerance {
    /// The relative part.
    pub rtol: f64,
    /// The absolute part.
    pub atol: f64,
}

/// Says how `found` differs from `expected`, if any element is off by more than the
/// tolerance. An infinity matches only itself, and a NaN any NaN; but poison,
/// which shows that nothing was written, matches nothing.
pub fn compare(
    name: &str,
    data_type: DataType,
    shape: &[usize],
    found: &[u8],
    expected: &[u8],
    tolerance: Tolerance,
) -> Option<String> {
    if found.len() != expected.len() {
        let (found, expected) = (found.len(), expected.len());
        return Some(format!(
            "{name} has {found} bytes, and should have {expected}"
        ));
    }
    let checked = Checked {
        name: name.to_owned(),
        shape: shape.to_vec(),
        verdict: judge(data_type, found, expected, tolerance, &Meter::default()),
    };
    checked.mismatch()
}

/// Judges the elements that were found against as many that were expected.
pub(crate) fn judge(
    data_type: DataType,
    found: &[u8],
    expected: &[u8],
    tolerance: Tolerance,
    meter: &Meter,
) -> Verdict {
    let poison = poisoned_element(data_type);
    let size = PART * data_type.size();
    Verdict::of_parts(found.len().div_ceil(size), meter, &|part, verdict| {
        let range = part * size..found.len().min((part + 1) * size);
        let found = &found[range.clone()];
        let expected = &expected[range];
        verdict.values += found.len() / data_type.size();
        if found == expected && poison.is_none_or(|it| memchr::memmem::find(found, it).is_none()) {
            return;
        }
        let pairs = elements(data_type, found).zip(elements(data_type, expected));
        for (position, bits) in (part * PART..).zip(pairs) {
            let [found, expected] = [bits.0, bits.1].map(|bits| Number::of(data_type, bits));
            if poison.is_some_and(|it| bits.0.to_le_bytes().starts_with(it)) {
                verdict.reject(position, &"unwritten", &expected, f64::INFINITY);
                continue;
            }
            match excess(found, expected, tolerance) {
                Ok(error) => verdict.largest_error = verdict.largest_error.max(error),
                Err(error) => verdict.reject(position, &found, &expected, error),
            }
        }
    })
}

/// The bytes of an element that was never written. As an integer or a byte, poison is a value like
/// any other.
pub(crate) fn poisoned_element(data_type: DataType) -> Option<&'static [u8]> {
    match data_type {
        DataType::Float32 => Some([POISON; 2].as_flattened()),
        DataType::Float16 | DataType::Bfloat16 => Some(&POISON),
        _ => None,
    }
}

/// How far `found` is off: as an `Err` if that is too far.
fn excess(
    found: Number,
    expected: Number,
    Tolerance { rtol, atol }: Tolerance,
) -> Result<f64, f64> {
    let size = match expected {
        Number::Integer(value) => value.unsigned_abs() as f64,
        Number::Float(value) => f64::from(value).abs(),
    };
    let is_nan = |number| matches!(number, Number::Float(value) if value.is_nan());
    match found.distance(expected) {
        Some(error) if error <= atol + rtol * size => Ok(error),
        Some(error) => Err(error),
        None if found == expected || is_nan(found) && is_nan(expected) => Ok(0.0),
        None => Err(f64::INFINITY),
    }
}

#[cfg(test)]
mod tests {
    use zerocopy::IntoBytes;

    use super::*;

    fn of<T: crate::Element>(
        found: &[T],
        expected: &[T],
        (rtol, atol): (f64, f64),
    ) -> Option<String> {
        let shape = [2, found.len() / 2];
        compare(
            "y",
            T::DATA_TYPE,
            &shape,
            found.as_bytes(),
            expected.as_bytes(),
            Tolerance { rtol, atol },
        )
    }

    #[test]
    fn the_worst_element_is_named_by_its_index() {
        let mut found = vec![100f32; 2 * PART];
        (found[3], found[PART + 7], found[PART + 9]) = (102.0, 97.0, 101.25);
        assert_eq!(
            of(&found, &vec![100.0; 2 * PART], (0.01, 0.5)).unwrap(),
            "2 of 524288 values of y are wrong; the worst, at [1, 7], is 97.0 and should be 100.0"
        );
    }

    #[test]
    fn no_tolerance_excuses_a_nan_or_an_infinity() {
        let inf = f32::INFINITY;
        let nan = f32::NAN;
        let any = (1e9, 1e9);
        assert_eq!(of(&[inf, -nan], &[inf, nan], any), None);
        let mismatch = of(&[inf, nan, 1.0, 1.0], &[-inf, 1.0, nan, inf], any).unwrap();
        assert!(mismatch.starts_with("4 of 4"), "{mismatch}");
    }

    #[test]
    fn poison_matches_neither_a_nan_nor_itself() {
        let poison = f32::from_bits(0x7FFA_7FFA);
        for expected in [f32::NAN, poison] {
            assert_eq!(
                of(&[1.0, poison], &[1.0, expected], (1e9, 1e9)).unwrap(),
                "1 of 2 values of y are wrong; the worst, at [1, 0], is unwritten and should be NaN"
            );
        }
        let halves = [half::f16::from_bits(0x7FFA); 2];
        assert!(of(&halves, &halves, (0.0, 0.0)).is_some());
        assert_eq!(of(&[0x7FFA_i16; 2], &[0x7FFA; 2], (0.0, 0.0)), None);
    }

    #[test]
    fn wide_integers_are_compared_exactly() {
        let mismatch = of(&[0, u64::MAX - 1], &[0, u64::MAX], (0.0, 0.0)).unwrap();
        assert!(mismatch.ends_with("is 18446744073709551614 and should be 18446744073709551615"));
    }
}
