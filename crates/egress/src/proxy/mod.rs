//! The inspecting proxy.
