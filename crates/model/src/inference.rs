//! Model providers, wire formats and prices.
