//! The agent's commits: taken out as data, checked in a clean repository, and pushed.
