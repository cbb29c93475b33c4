//! The one write loop, receipts and undo.

pub mod steps;
pub mod undo;
