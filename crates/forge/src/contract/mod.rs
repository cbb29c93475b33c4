//! One suite that every forge must pass.
