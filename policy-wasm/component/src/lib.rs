//! The core behind the `rampmeter:pacing/pacer` world. This crate only translates types.
//!
//! To build a component with a scheduler of your own, turn off the `export` feature, implement
//! [`StockBuckets`] and [`wit::scheduling::Guest`] for a type, and pass it to [`export!`].

mod backoff;
mod buckets;
mod scheduling;
mod types;

#[doc(hidden)]
#[allow(unsafe_code, clippy::all, reason = "generated")]
pub mod bindings {
    wit_bindgen::generate!({
        world: "pacer",
        pub_export_macro: true,
        default_bindings_module: "rampmeter_component::bindings",
    });

    #[cfg(all(target_family = "wasm", feature = "export"))]
    use super::Pacer;
    #[cfg(all(target_family = "wasm", feature = "export"))]
    export!(Pacer with_types_in self);
}

pub use bindings::export;
pub use bindings::exports::rampmeter::pacing as wit;
pub use scheduling::SchedulerResource;

/// Implements every interface of the world.
pub struct Pacer;

/// Gives a type this crate's `backoff` and `buckets` interfaces.
pub trait StockBuckets {}

impl StockBuckets for Pacer {}
