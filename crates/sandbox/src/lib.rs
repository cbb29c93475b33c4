//! Namespaces, Landlock, seccomp and process lifetime.
