//! The filter's entries in Envoy's statistics, which show them under `wasmcustom.rampmeter`.

use proxy_wasm::hostcalls;
use proxy_wasm::types::MetricType::{self, Counter, Gauge, Histogram};

/// Envoy refuses only an unknown type of metric, and the SDK then traps.
pub struct Metric(Option<u32>);

impl Metric {
    fn define(kind: MetricType, name: &str) -> Self {
        Self(hostcalls::define_metric(kind, &format!("rampmeter.{name}")).ok())
    }

    pub fn add(&self, amount: i64) {
        let _ = self.0.map(|id| hostcalls::increment_metric(id, amount));
    }

    pub fn record(&self, value: u64) {
        let _ = self.0.map(|id| hostcalls::record_metric(id, value));
    }
}

/// `docs/embedding.md` says what each one counts.
pub struct Stats {
    pub sent: Metric,
    pub held: Metric,
    pub refused: Metric,
    pub abandoned: Metric,
    pub throttled: Metric,
    pub backoffs: Metric,
    pub waiting: Metric,
    pub wait_ms: Metric,
}

impl Stats {
    pub fn define() -> Self {
        Self {
            sent: Metric::define(Counter, "sent"),
            held: Metric::define(Counter, "held"),
            refused: Metric::define(Counter, "refused"),
            abandoned: Metric::define(Counter, "abandoned"),
            throttled: Metric::define(Counter, "throttled"),
            backoffs: Metric::define(Counter, "backoffs"),
            waiting: Metric::define(Gauge, "waiting"),
            wait_ms: Metric::define(Histogram, "wait_ms"),
        }
    }
}
