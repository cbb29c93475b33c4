//! The guard: the only way from a proposed plan to one that can be applied.
