//! Forge-neutral events: what happened, to what, and who did it.
