//! A compiled component, from which any number of instances can be made.

use std::sync::Arc;
use std::time::Duration;

use wasmtime::component::{Component, Linker};
use wasmtime::{Engine, OptLevel, RegallocAlgorithm, StoreLimits};

use crate::bindings::PacerPre;
use crate::watchdog::Watchdog;

const BUILT_IN: &[u8] = include_bytes!("../embedded/rampmeter.wasm");
/// Compiling takes time and memory too. A ConfigMap holds no more than this.
const MAX_COMPONENT_BYTES: usize = 1 << 20;

/// What one instance may use.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub memory_bytes: usize,
    pub time_per_call: Duration,
}

impl Budget {
    /// For a long-running service: room for about 150,000 waiting pods.
    pub const SERVICE: Self =
        Self { memory_bytes: 64 << 20, time_per_call: Duration::from_secs(1) };
    /// For a one-off calculation over millions of pods or calls.
    pub const BATCH: Self = Self { memory_bytes: 1 << 30, time_per_call: Duration::from_secs(30) };
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("the component is larger than {MAX_COMPONENT_BYTES} bytes")]
    TooLarge,
    #[error("not a usable WebAssembly component: {0}")]
    Invalid(String),
    #[error("the component does not implement the rampmeter:pacing/pacer world: {0}")]
    WrongInterface(String),
}

#[derive(Clone)]
pub struct Program {
    pub(crate) linked: PacerPre<StoreLimits>,
    _watchdog: Arc<Watchdog>,
}

impl Program {
    /// The component that ships inside this crate.
    pub fn built_in() -> Result<Self, LoadError> {
        Self::load(BUILT_IN)
    }

    /// The same, compiled in less time into slower code, for a command that runs it briefly.
    ///
    /// Wasmtime does not vouch for the single-pass allocator's safety, so no other component gets it.
    pub fn built_in_quickly() -> Result<Self, LoadError> {
        let mut config = wasmtime::Config::new();
        config
            .cranelift_opt_level(OptLevel::None)
            .cranelift_regalloc_algorithm(RegallocAlgorithm::SinglePass);
        Self::compile(BUILT_IN, config)
    }

    pub fn load(wasm: &[u8]) -> Result<Self, LoadError> {
        let mut config = wasmtime::Config::new();
        // A thread for each core of a large node would keep its memory for good.
        config.parallel_compilation(false);
        Self::compile(wasm, config)
    }

    fn compile(wasm: &[u8], mut config: wasmtime::Config) -> Result<Self, LoadError> {
        if wasm.len() > MAX_COMPONENT_BYTES {
            return Err(LoadError::TooLarge);
        }
        let invalid = |error| LoadError::Invalid(format!("{error:#}"));
        let engine = Engine::new(config.epoch_interruption(true)).map_err(invalid)?;
        let component = Component::new(&engine, wasm).map_err(invalid)?;
        // The linker is empty: a component gets no clock, files or network.
        let linked = Linker::new(&engine)
            .instantiate_pre(&component)
            .and_then(PacerPre::new)
            .map_err(|error| LoadError::WrongInterface(format!("{error:#}")))?;
        Ok(Self { linked, _watchdog: Arc::new(Watchdog::start(&engine)) })
    }
}
