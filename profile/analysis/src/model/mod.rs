//! What is known of a run: loaded once, and shared by every pass.

pub(crate) mod basis;
pub(crate) mod byte_runs;
pub(crate) mod chain;
mod compute;
pub(crate) mod counts;
mod graph_checks;
pub(crate) mod grounds;
pub(crate) mod groups;
pub(crate) mod host_run;
mod id_hash;
mod links;
pub(crate) mod load;
pub(crate) mod mean;
pub(crate) mod names;
pub(crate) mod order;
pub(crate) mod overhead;
pub(crate) mod profile;
pub(crate) mod reach;
pub(crate) mod runs;
#[cfg(test)]
pub(crate) mod sample;
pub(crate) mod schedule;
pub(crate) mod setting;
pub(crate) mod share;
pub(crate) mod sim_clock;
pub(crate) mod sort;
pub(crate) mod span_log;
pub(crate) mod stats;
pub(crate) mod task_graph;
pub(crate) mod uses;
