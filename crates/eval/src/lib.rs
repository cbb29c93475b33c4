//! Cases, judges and reports.
