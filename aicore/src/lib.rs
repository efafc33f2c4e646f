//! The AICore program of simpler: resident loop and kernel API.
