//! A stable sort for short or seldom sorted lists, which is compiled only once.
//!
//! The standard sorts are compiled again for each caller. They are large, and slow to optimise.

use std::cmp::Ordering;

pub(crate) trait ColdSort<T> {
    fn cold_sort_by(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    fn cold_sort_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        self.cold_sort_by(|a, b| key(a).cmp(&key(b)));
    }
}

impl<T> ColdSort<T> for [T] {
    fn cold_sort_by(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        for (a, b) in swaps(self.len(), &|a, b| compare(&self[a], &self[b])) {
            self.swap(a, b);
        }
    }
}

/// The swaps that sort so many items.
#[inline(never)]
fn swaps(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<(usize, usize)> {
    let mut sources = Vec::from_iter(0..count);
    sources.sort_by(|&a, &b| compare(a, b));
    let mut swaps = Vec::new();
    for start in 0..count {
        let mut place = start;
        while sources[place] != start {
            let source = std::mem::replace(&mut sources[place], place);
            swaps.push((place, source));
            place = source;
        }
        sources[place] = place;
    }
    swaps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_the_order_of_the_standard_stable_sort() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in 0..80 {
            let mut items = Vec::from_iter((0..count).map(|place| (random.u8(..9), place)));
            let mut expected = items.clone();
            expected.sort_by_key(|it| it.0);
            items.cold_sort_by_key(|it| it.0);
            assert_eq!(items, expected);
        }
    }
}
