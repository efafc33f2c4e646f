//! The direction of a tensor argument.

/// Which way a tensor's data goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// To the device.
    In,
    /// From it.
    Out,
    /// Both.
    InOut,
}
