//! Adjacency lists in one allocation.

/// A sorted set of members for each key.
#[derive(Debug)]
pub(crate) struct Groups {
    starts: Vec<usize>,
    members: Vec<usize>,
}

impl Groups {
    /// Groups `(key, member)` pairs whose keys are below `keys`.
    pub(crate) fn new(keys: usize, pairs: Vec<(usize, usize)>) -> Self {
        Self::of(keys, pairs.iter().copied())
    }

    /// The same by a counting sort, which goes through the pairs twice.
    pub(crate) fn of(keys: usize, pairs: impl Iterator<Item = (usize, usize)> + Clone) -> Self {
        let mut ends = vec![0; keys];
        pairs.clone().for_each(|(key, _)| ends[key] += 1);
        let mut total = 0;
        for end in &mut ends {
            total += std::mem::replace(end, total);
        }
        let mut members = vec![0; total];
        for (key, member) in pairs {
            members[ends[key]] = member;
            ends[key] += 1;
        }

        let mut starts = Vec::with_capacity(keys + 1);
        starts.push(0);
        let mut kept = 0;
        let mut start = 0;
        for end in ends {
            members[start..end].sort_unstable();
            let mut previous = None;
            for at in start..end {
                let member = members[at];
                if previous.replace(member) != Some(member) {
                    members[kept] = member;
                    kept += 1;
                }
            }
            starts.push(kept);
            start = end;
        }
        members.truncate(kept);
        Self { starts, members }
    }

    pub(crate) fn get(&self, key: usize) -> &[usize] {
        &self.members[self.starts[key]..self.starts[key + 1]]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_hold_each_member_once() {
        let groups = Groups::new(4, vec![(2, 5), (0, 9), (3, 5), (0, 9), (2, 1), (2, 5)]);
        assert_eq!(
            [0, 1, 2, 3].map(|key| groups.get(key)),
            [&[9][..], &[], &[1, 5], &[5]]
        );
    }
}
