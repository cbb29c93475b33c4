//! A strict, stateful fake of GitHub.
