//! The router: a pure function from an event to the rules that it matches.
