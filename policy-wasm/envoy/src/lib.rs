//! A proxy-wasm filter that holds AWS API calls until their quota has room.
//!
//! Only `filter` calls Envoy, and it is compiled for wasm alone. The rest runs natively too:
//!
//! - [`config`] parses the filter's configuration.
//! - [`request`] and [`response`] read and write AWS's wire formats.
//! - [`ledger`] is one Region's buckets and queue.
//! - [`store`] keeps the ledgers where all of Envoy's threads can reach them.
//! - [`worker`] is one thread's part: the requests that it holds.

// A trap would fail every request on the thread.
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod config;
#[cfg(target_family = "wasm")]
mod filter;
pub mod ledger;
pub mod request;
pub mod response;
pub mod store;
pub mod worker;
