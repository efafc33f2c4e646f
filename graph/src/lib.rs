//! Tensor views, dependency inference, rings and readiness for simpler.
