//! Integers for a page's script, in about half the room that JSON takes.

use serde::Serialize;

/// A list of integers as base-64 digits, which `column` in `page.js` reads.
///
/// It is the variable-length form of source maps, but with zigzag signs: each digit holds five
/// bits, the lowest first, and a sixth that says whether more follow.
#[derive(Default, Serialize)]
pub(crate) struct Column(String);

const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

impl Column {
    pub(crate) fn push(&mut self, value: usize) {
        self.push_change(0, value as u64);
    }

    /// Appends `to - from`, which may be negative.
    pub(crate) fn push_change(&mut self, from: u64, to: u64) {
        let mut rest = 2 * u128::from(from.abs_diff(to)) - u128::from(to < from);
        while rest >= 32 {
            self.0.push(DIGITS[32 | (rest % 32) as usize].into());
            rest /= 32;
        }
        self.0.push(DIGITS[rest as usize].into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_numbers_of_either_sign_take_one_digit() {
        let mut column = Column::default();
        for (from, to) in [(0, 0), (1, 0), (0, 1), (0, 15), (16, 0), (0, 16), (0, 512)] {
            column.push_change(from, to);
        }
        assert_eq!(column.0, "ABCefgBggB");
    }
}
