//! Figures by scope, in a room that does not grow with the number of scopes.

/// Most steps of a line. It is even, so that neighbours merge in pairs.
const STEPS: usize = 256;

/// `N` figures of each scope. A step holds the most of its scopes, so no peak is lost.
#[derive(Default)]
pub(crate) struct Series<const N: usize> {
    steps: Vec<[u64; N]>,
    /// A step has 2 to this power of scopes.
    shift: u32,
    len: u64,
    most: Option<[u64; N]>,
}

fn larger<const N: usize>(a: [u64; N], b: [u64; N]) -> [u64; N] {
    std::array::from_fn(|index| a[index].max(b[index]))
}

impl<const N: usize> Series<N> {
    pub(super) fn push(&mut self, figures: [u64; N]) {
        if self.len >> self.shift == STEPS as u64 {
            self.steps = self
                .steps
                .chunks(2)
                .map(|pair| larger(pair[0], pair[1]))
                .collect();
            self.shift += 1;
        }
        match self.steps.get_mut((self.len >> self.shift) as usize) {
            Some(step) => *step = larger(*step, figures),
            None => self.steps.push(figures),
        }
        self.most = Some(larger(self.most(), figures));
        self.len += 1;
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    pub(crate) fn most(&self) -> [u64; N] {
        self.most.unwrap_or([0; N])
    }

    /// Each step's figures, after the number of scopes up to its end.
    pub(crate) fn steps(&self) -> impl Iterator<Item = (u64, [u64; N])> {
        let ends = (1u64..).map(|count| (count << self.shift).min(self.len));
        ends.zip(self.steps.iter().copied())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_peak_among_a_million_scopes_keeps_its_place() {
        let mut series = Series::default();
        (0..1_000_000).for_each(|scope| series.push([u64::from(scope == 777_777)]));
        let mut expected = vec![[0]; 1_000_000usize.div_ceil(4096)];
        expected[777_777 / 4096] = [1];
        assert_eq!(series.steps, expected);
    }
}
