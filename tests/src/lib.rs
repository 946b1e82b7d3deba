//! What rampmeter is tested against: a stand-in for AWS, a throw-away cluster and simulated nodes.

pub mod aws;
