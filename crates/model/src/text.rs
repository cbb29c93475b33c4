//! Making untrusted text inert wherever it is shown.
