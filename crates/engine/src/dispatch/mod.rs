//! From a CI event to the runs that it asks for.
