//! The free-form labels that triage and review may ask for.
