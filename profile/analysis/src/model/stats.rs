//! The one median.

/// The middle value, or the mean of the middle two, rounded down. `None` if there are no values.
pub(crate) fn median(mut values: Vec<u64>) -> Option<u64> {
    let [low, high] = middle(&mut values, u64::cmp)?;
    Some(low.midpoint(high))
}

/// [`median`] of fractions.
pub(crate) fn median_f64(mut values: Vec<f64>) -> Option<f64> {
    let [low, high] = middle(&mut values, f64::total_cmp)?;
    Some(low.midpoint(high))
}

fn middle<T: Copy>(values: &mut [T], order: fn(&T, &T) -> std::cmp::Ordering) -> Option<[T; 2]> {
    let count = values.len();
    let low = *values
        .select_nth_unstable_by(count.checked_sub(1)? / 2, order)
        .1;
    Some([low, *values.select_nth_unstable_by(count / 2, order).1])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_even_count_has_the_mean_of_its_middle_two() {
        assert_eq!(median(vec![9, 1, 4]), Some(4));
        assert_eq!(median(vec![9, 1, 4, u64::MAX]), Some(6));
        assert_eq!(median_f64(vec![2.0, -1.0]), Some(0.5));
        assert_eq!(median(Vec::new()), None);
    }
}
