//! Tells the captures that repeat one run from those of other steps, chips and programs, and pairs
//! each run of B with one of A. A median over different runs would hide one that got longer.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::side::Round;

/// The rounds of one run in A, and those of its counterpart in B. Neither is empty.
pub(super) struct Pair<'a> {
    /// The step or chip; `None` if each side has only one run.
    pub(super) name: Option<String>,
    pub(super) rounds: [Vec<&'a Round>; 2],
    /// Whether A has no counterpart, and is represented by its other runs.
    pub(super) is_stand_in: bool,
}

/// The captures of one run.
pub(super) struct Group<'a> {
    pub(super) name: String,
    pub(super) rounds: Vec<&'a Round>,
    /// The group of A that has a capture in a folder of the same name as one of these.
    counterpart: Option<usize>,
}

/// Pairs runs by name, or in order if the sides have equally many and no name in common. Also
/// gives the runs of A that are nobody's counterpart.
pub(super) fn pairs(sides: [&[Round]; 2]) -> (Vec<Pair<'_>>, Vec<Group<'_>>) {
    if sides.iter().any(|side| side.is_empty()) {
        return Default::default();
    }
    let [in_a, in_b] = sides.map(|side| BTreeSet::from_iter(side.iter().map(title)));
    let titles = &in_a & &in_b;
    let a = groups(sides[0], &titles, |_| None);
    let mut by_folder = FxHashMap::default();
    for (index, group) in a.iter().enumerate() {
        by_folder.extend((group.rounds.iter()).map(|it| ((it.place, it.name.clone()), index)));
    }
    let b = groups(sides[1], &titles, |round| {
        by_folder.get(&(round.place, round.name.clone())).copied()
    });
    let by_name: IndexMap<_, _> = a.iter().map(|group| (&group.name, group)).collect();
    let namesake = |own: &Group<'_>| match own.counterpart {
        Some(index) => a.get(index),
        None => by_name.get(&own.name).copied(),
    };
    let in_order = a.len() == b.len() && b.iter().all(|it| namesake(it).is_none());
    let mut paired = BTreeSet::new();
    let pairs = b.iter().enumerate().map(|(index, own)| {
        let other = match in_order || a.len() == 1 {
            true => a.get(index).or(a.first()),
            false => namesake(own),
        };
        paired.extend(other.map(|it| std::ptr::from_ref(it.rounds[0])));
        let name = match other.filter(|_| in_order) {
            _ if a.len() == 1 && b.len() == 1 => None,
            Some(other) => Some(format!("{} -> {}", other.name, own.name)),
            None => Some(own.name.clone()),
        };
        let in_a = other.map_or_else(|| stand_in(sides[0], own.rounds[0]), |it| it.rounds.clone());
        Pair {
            name,
            rounds: [in_a, own.rounds.clone()],
            is_stand_in: other.is_none(),
        }
    });
    let pairs = pairs.collect();
    let is_alone = |it: &Group<'_>| !paired.contains(&std::ptr::from_ref(it.rounds[0]));
    (pairs, a.into_iter().filter(is_alone).collect())
}

/// A's captures of the same chip as `round`, or else all of them.
fn stand_in<'a>(a: &'a [Round], round: &Round) -> Vec<&'a Round> {
    let chip = |round: &Round| round.place.map(|place| (place.node, place.rank));
    let same_chip = Vec::from_iter(a.iter().filter(|it| chip(it) == chip(round)));
    match same_chip.is_empty() {
        true => a.iter().collect(),
        false => same_chip,
    }
}

/// A capture's folder less its digits, which is the same for the rounds `run1` and `run2`.
fn title(round: &Round) -> String {
    round.name.replace(|it: char| it.is_ascii_digit(), "")
}

/// Captures repeat one run if they are of the same step and chip, and ran the same kernels equally
/// often. Runs that repeat exactly must also be equally long. Captures are kept apart if they have
/// different `titles`, which are those that both sides use, or different counterparts.
fn groups<'a>(
    rounds: &'a [Round],
    titles: &BTreeSet<String>,
    counterpart: impl Fn(&Round) -> Option<usize>,
) -> Vec<Group<'a>> {
    let mut alike = IndexMap::<_, Vec<_>>::new();
    for round in rounds {
        let work = Vec::from_iter(round.kernels.iter().map(|(name, own)| (name, own.len())));
        let length = round.repeats.then(|| round.makespan_ns());
        let key = (round.place, titles.get(&title(round)), work, length);
        alike.entry(key).or_default().push(round);
    }
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for (index, rounds) in alike.into_values().enumerate() {
        let usual = rounds.iter().find_map(|round| counterpart(round));
        for round in rounds {
            let key = (round.place, counterpart(round).or(usual), index);
            groups.entry(key).or_default().push(round);
        }
    }
    let mut seen = BTreeSet::new();
    let places = groups.keys().map(|key| key.0);
    let shared = BTreeSet::from_iter(places.filter(|&place| !seen.insert(place)));
    let groups = groups
        .into_iter()
        .map(|((place, counterpart, _), rounds)| Group {
            name: match place.filter(|_| !shared.contains(&place)) {
                Some(place) => place.to_string(),
                None => rounds[0].name.clone(),
            },
            rounds,
            counterpart,
        });
    groups.collect()
}
