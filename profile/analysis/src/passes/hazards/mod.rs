//! `hazards`: tasks that touch the same bytes, one of them writing, in no set order.
//!
//! Memory is cut into pieces that the same arguments cover. If each use of a piece is ordered
//! against the writes next to it, then all its uses are ordered. So all pairs are tried only in
//! the pieces where that fails, and a sound graph costs little more than reading it.

mod pieces;
mod report;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use crate::model::reach::Reach;
use crate::model::task_graph::TaskGraph;
use crate::model::uses::{Doubt, Doubts, Origins, Use, Uses};
use crate::{Error, Profile};
use pieces::{Piece, Pieces};
use report::Unjudged;
pub use report::{Argument, Finding, Hazard, Kind, Report};

/// The most pairs that are tried beyond neighbours. There can be billions, all with one cause.
const MOST_FURTHER_PAIRS: usize = 200_000;

/// Judges the graph of a run.
pub(crate) fn find(profile: &Profile) -> Result<Report, Error> {
    let graph = profile.graph();
    let refuse = |cause| Error::CannotJudge {
        path: graph.path().to_owned(),
        cause,
    };
    check(graph).map_err(refuse)?;
    let uses = Uses::new(graph);
    let pieces = Pieces::new(graph, &uses.all).map_err(refuse)?;
    let (producers, consumers) = graph.adjacency();
    let mut search = Search {
        graph,
        reach: Reach::new(&graph.order().nodes, producers, consumers),
        origins: &uses.origins,
        uses: &uses.all,
        pieces: &pieces,
        hazards: BTreeMap::new(),
        unjudged: uses.unplaced,
    };
    let is_complete = search.among_users();
    search.against_creators();
    let unjudged = search.unjudged.into_iter();
    let unjudged =
        unjudged.map(|((_, place), (node, doubt))| Unjudged::new(graph, node, place, doubt));
    let hazards = search.hazards.into_values().collect();
    Ok(Report::new(graph, hazards, is_complete, unjudged.collect()))
}

/// Refuses a graph that is not the whole of one run's.
fn check(graph: TaskGraph<'_>) -> Result<(), String> {
    const ASK: &str = "is it edited, or are two runs mixed?";
    if let Some(lost @ 1..) = graph.deps().lost_records {
        return Err(format!(
            "the graph is incomplete, and a lost task may cause a hazard or prevent one; \
             dependency records lost: {lost}"
        ));
    }
    if let Some(cycle) = graph.cycle() {
        return Err(format!("the graph has a cycle, {cycle}; {ASK}"));
    }
    for (entry, task) in graph.deps().tasks().iter().enumerate() {
        if let Some(node) = graph
            .node(task.id)
            .filter(|&it| graph.entry(it) != Some(entry))
        {
            return Err(format!("task {} is listed twice; {ASK}", graph.id(node)));
        }
    }
    // An allocation has no entry, and so counts as submitted first.
    match graph
        .links()
        .iter()
        .find(|link| graph.entry(link.0) >= graph.entry(link.1))
    {
        Some(&(from, to)) => Err(format!(
            "task {} waits for {}, but is not listed after it; {ASK}",
            graph.id(to),
            graph.id(from)
        )),
        None => Ok(()),
    }
}

/// Two uses of one piece, of which one may write.
struct Conflict<'a> {
    piece: Piece,
    earlier: &'a Use,
    later: &'a Use,
}

struct Search<'a> {
    graph: TaskGraph<'a>,
    reach: Reach<'a>,
    origins: &'a Origins,
    uses: &'a [Use],
    pieces: &'a Pieces,
    /// By the entries of the later task and the earlier one.
    hazards: BTreeMap<(usize, usize), Hazard>,
    unjudged: Doubts,
}

impl<'a> Search<'a> {
    /// Finds the hazards between two uses of one piece. Returns whether every pair that could be one
    /// was tried.
    fn among_users(&mut self) -> bool {
        let mut conflicts = Vec::new();
        for piece in self.pieces.all() {
            let mut writer = None;
            let mut readers = Vec::new();
            for later in self.users(piece) {
                let since = readers.iter().copied().take_while(|_| later.may_write());
                let before = writer.into_iter().chain(since);
                conflicts.extend(before.filter_map(|it| self.conflict(piece, it, later)));
                if later.may_write() {
                    writer = Some(later);
                    readers.clear();
                } else {
                    readers.push(later);
                }
            }
        }
        let faulty = self.record(conflicts);

        let mut conflicts = Vec::new();
        let mut room = MOST_FURTHER_PAIRS;
        let mut is_complete = true;
        for piece in faulty {
            let users = self.users(piece);
            let writers = users.iter().filter(|it| it.may_write()).count();
            // With one writer, its neighbours were all the others.
            if writers == 1 {
                continue;
            }
            let pairs = writers * (users.len() - writers) + writers * (writers - 1) / 2;
            let Some(left) = room.checked_sub(pairs) else {
                is_complete = false;
                continue;
            };
            room = left;
            for (at, writer) in users.iter().enumerate().filter(|it| it.1.may_write()) {
                let before = users[..at].iter().map(|it| (it, writer));
                let after = users[at..]
                    .iter()
                    .filter(|it| !it.may_write())
                    .map(|it| (writer, it));
                conflicts.extend(
                    before
                        .chain(after)
                        .filter_map(|(a, b)| self.conflict(piece, a, b)),
                );
            }
        }
        self.record(conflicts);
        is_complete
    }

    /// The uses of a piece, in the order that they were submitted.
    fn users(&self, piece: Piece) -> Vec<&'a Use> {
        self.pieces
            .users(piece)
            .into_iter()
            .map(|it| &self.uses[it])
            .collect()
    }

    /// Leaves out the pairs that are plainly no hazard.
    fn conflict(&self, piece: Piece, earlier: &'a Use, later: &'a Use) -> Option<Conflict<'a>> {
        let is_harmless = self.is_next(earlier.node, later.node)
            || self.origins.share_memory(earlier, later) == Some(false);
        (!is_harmless).then_some(Conflict {
            piece,
            earlier,
            later,
        })
    }

    /// Whether the two are one task, or an edge joins them.
    fn is_next(&self, from: usize, to: usize) -> bool {
        from == to || self.graph.producers(to).binary_search(&from).is_ok()
    }

    /// Notes the conflicts that no path orders, and gives their pieces.
    fn record(&mut self, conflicts: Vec<Conflict<'a>>) -> BTreeSet<Piece> {
        let pairs = Vec::from_iter(conflicts.iter().map(|it| (it.earlier.node, it.later.node)));
        let ordered = self.reach.detours(&pairs);
        let mut faulty = BTreeSet::new();
        for (conflict, _) in conflicts.into_iter().zip(ordered).filter(|it| !it.1) {
            let Conflict {
                piece,
                earlier,
                later,
            } = conflict;
            faulty.insert(piece);
            let is_shared = self.origins.share_memory(earlier, later);
            let doubts = [earlier, later].map(|it| {
                let doubt = it
                    .doubt
                    .or(self.pieces.is_rough(it).then_some(Doubt::UnknownBytes));
                let doubt = doubt.or(is_shared.is_none().then_some(Doubt::UnknownCreator));
                doubt.map(|doubt| ((it.entry, it.place), (it.node, doubt)))
            });
            if doubts == [None; 2] {
                let hazard =
                    || Hazard::between(self.graph, earlier, later, self.pieces.start(piece));
                self.hazards
                    .entry((later.entry, earlier.entry))
                    .or_insert_with(hazard);
            }
            self.unjudged.extend(doubts.into_iter().flatten());
        }
        faulty
    }

    /// A kernel writes the outputs that are allocated for it, and in a manual scope no edge says so.
    fn against_creators(&mut self) {
        let graph = self.graph;
        let writes = |&node: &usize| graph.class(node).has_kernel() && graph.allocates(node);
        let first_creator = graph
            .nodes()
            .filter(writes)
            .filter_map(|it| graph.entry(it))
            .min();
        let (mut pairs, mut users) = (Vec::new(), Vec::new());
        for user in self
            .uses
            .iter()
            .filter(|it| graph.deps().tasks()[it.entry].manual_scope)
        {
            if self.origins.is_unknown(user) && first_creator.is_some_and(|it| it < user.entry) {
                self.unjudged
                    .insert((user.entry, user.place), (user.node, Doubt::UnknownCreator));
            }
            let creator = self.origins.creator(user).and_then(|id| graph.node(id));
            if let Some(creator) = creator.filter(|it| writes(it) && !self.is_next(*it, user.node))
            {
                pairs.push((creator, user.node));
                users.push(user);
            }
        }
        let found = pairs.iter().zip(users).zip(self.reach.detours(&pairs));
        for ((&(creator, _), user), _) in found.filter(|it| !it.1) {
            let key = (user.entry, graph.entry(creator).unwrap_or_default());
            self.hazards
                .entry(key)
                .or_insert_with(|| Hazard::after_creator(graph, creator, user));
        }
    }
}
