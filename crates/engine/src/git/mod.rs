//! Trusted git: finding or fetching a repository, and the agent's private copy.
