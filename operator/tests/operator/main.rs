//! The operator's logic, with no cluster.

mod engine;
mod facts;
mod patch;
mod stored;
