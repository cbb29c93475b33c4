//! Policies, profiles and providers.
