//! The CPU simulator backend of simpler.
