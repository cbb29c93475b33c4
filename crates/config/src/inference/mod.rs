//! Which provider serves a model, and at what price.
