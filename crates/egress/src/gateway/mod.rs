//! The model gateway: the only path from a sandbox to a model.
