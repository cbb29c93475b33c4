//! Flows: when to run, and which steps in what order.
