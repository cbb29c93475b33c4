//! Conformance: agent_clis.
