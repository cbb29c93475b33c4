//! The built-in agent loop and adapters for other agent programs.
