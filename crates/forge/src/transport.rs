//! HTTP to a forge, under the one retry policy.
