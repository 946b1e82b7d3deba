//! A stand-in for AWS that enforces its quotas and records every call.
//!
//! [`Account`] is the judge and works in virtual time; [`StandIn`] puts it behind HTTP. Neither
//! shares code or tables with the product, so that one mistake cannot hide in both.

mod account;
mod cloudtrail;
mod quotas;
mod record;
mod server;
mod sigv4;
mod wire;

pub use account::{Account, Request, Verdict};
pub use quotas::{Quota, Quotas};
pub use record::{Call, Summary};
pub use server::{LiveAccount, Options, StandIn};

/// The Region of calls that name none.
pub const REGION: &str = "us-east-1";
/// The account's number, from AWS's documentation examples.
pub const ACCOUNT_ID: &str = "111122223333";
/// A dummy access key. The stand-in accepts any.
pub const ACCESS_KEY: &str = "stand-in-access-key";
/// The dummy secret that signatures are checked against, whatever their access key.
pub const SECRET_KEY: &str = "stand-in-secret-key";
