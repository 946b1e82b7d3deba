//! The core behind the `rampmeter:pacing/pacer` world. This crate only translates types.

mod backoff;
mod buckets;
mod scheduling;
mod types;

#[allow(unsafe_code, clippy::all, reason = "generated")]
mod bindings {
    wit_bindgen::generate!({ world: "pacer" });

    #[cfg(target_family = "wasm")]
    use super::Pacer;
    #[cfg(target_family = "wasm")]
    export!(Pacer);
}

pub use bindings::exports::rampmeter::pacing as wit;

/// Implements every interface of the world.
pub struct Pacer;
