//! Prometheus metrics. Their labels are pools, buckets and holds, never pods or namespaces.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use rampmeter_api::marks::Holding;
use rampmeter_host::{Level, Nanos, SECOND};

type Gauges = Family<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>>;

#[derive(Clone)]
pub struct Metrics {
    registry: Arc<Registry>,
    pub leader: Gauge,
    pub policies_not_ready: Gauge,
    pub certificate_expiry: Gauge,
    pub admission_seconds: Histogram,
    pub release_lag_seconds: Histogram,
    pub forced_starts: Counter,
    pub unpaced_starts: Counter,
    pub restarts: Counter,
    pub throttling_signs: Counter,
    pub core_faults: Counter,
    pub failed_writes: Counter,
    wait_seconds: Histogram,
    releases: Family<[(&'static str, &'static str); 1], Counter>,
    waiting: Gauges,
    longest_wait: Gauges,
    available: Gauges,
    reserved: Gauges,
    wanted: Gauges,
    pace: Gauges,
}

pub struct PoolSample<'a> {
    pub name: &'a str,
    pub waiting: u32,
    pub longest_wait: Nanos,
    pub buckets: Vec<(&'a str, Level)>,
}

struct Builder(Registry);

impl Builder {
    fn add<M: Metric + Clone + Default>(&mut self, name: &str, help: &str) -> M {
        let metric = M::default();
        self.0.register(name, help, metric.clone());
        metric
    }

    fn histogram(&mut self, name: &str, help: &str, least: f64, buckets: u16) -> Histogram {
        let metric = Histogram::new(exponential_buckets(least, 2.0, buckets));
        self.0.register(name, help, metric.clone());
        metric
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let mut all = Builder(Registry::with_prefix("rampmeter"));
        let metrics = Self {
            leader: all.add("leader", "1 on the replica that releases pods"),
            waiting: all.add("waiting_pods", "Pods that are held, by pool"),
            longest_wait: all
                .add("longest_wait_seconds", "How long the oldest queued pod has waited, by pool"),
            releases: all.add("releases", "Pods released, by hold"),
            wait_seconds: all.histogram(
                "wait_seconds",
                "Time from joining the queue to release",
                0.25,
                14,
            ),
            release_lag_seconds: all.histogram(
                "release_lag_seconds",
                "Time from release until the pod is seen running",
                0.5,
                10,
            ),
            available: all.add(
                "bucket_available_tokens",
                "Tokens neither spent nor reserved, by pool and bucket",
            ),
            reserved: all
                .add("bucket_reserved_tokens", "Tokens kept for released pods, by pool and bucket"),
            wanted: all
                .add("bucket_wanted_tokens", "Tokens that queued pods need, by pool and bucket"),
            pace: all.add(
                "bucket_pace_ratio",
                "The part of the refill rate that backoff leaves, by pool and bucket",
            ),
            throttling_signs: all
                .add("throttling_signs", "Events and termination messages that report throttling"),
            forced_starts: all.add("forced_starts", "Pods let go at maxWaitSeconds"),
            unpaced_starts: all.add("unpaced_starts", "Selected pods that started without a grant"),
            restarts: all.add("restarts", "Container restarts that were charged to a bucket"),
            failed_writes: all.add("failed_writes", "Pod patches that were refused or timed out"),
            core_faults: all.add(
                "core_faults",
                "Times that the wasm component failed to load, trapped or timed out",
            ),
            policies_not_ready: all
                .add("policies_not_ready", "Policies whose Ready condition is false"),
            admission_seconds: all.histogram(
                "admission_seconds",
                "Time to answer an admission request",
                0.000_125,
                12,
            ),
            certificate_expiry: all.add(
                "certificate_expiry_timestamp_seconds",
                "When the webhook's certificate expires",
            ),
            registry: Arc::new(all.0),
        };
        // A series that appears only with its first release would hide that release from rate().
        for holding in [Holding::Gate, Holding::Waiter] {
            metrics.releases.get_or_create(&[("hold", holding.label())]).inc_by(0);
        }
        metrics
    }
}

impl Metrics {
    pub fn released(&self, holding: Holding, wait: Nanos) {
        self.releases.get_or_create(&[("hold", holding.label())]).inc();
        self.wait_seconds.observe(wait as f64 / SECOND as f64);
    }

    /// Replaces all gauges of pools and buckets, so that deleted ones leave no series behind.
    pub fn sample_pools(&self, pools: &[PoolSample]) {
        let of_pools = [&self.waiting, &self.longest_wait];
        let of_buckets = [&self.available, &self.reserved, &self.wanted, &self.pace];
        of_pools.iter().chain(&of_buckets).for_each(|gauges| gauges.clear());
        for pool in pools {
            let label = ("pool", pool.name.to_owned());
            let values = [pool.waiting.into(), pool.longest_wait as f64 / SECOND as f64];
            for (gauges, value) in of_pools.iter().zip(values) {
                gauges.get_or_create(&vec![label.clone()]).set(value);
            }
            for &(bucket, level @ Level { available, reserved, wanted, .. }) in &pool.buckets {
                let labels = vec![label.clone(), ("bucket", bucket.to_owned())];
                let values = [available.into(), reserved as f64, wanted as f64, level.pace_ratio()];
                for (gauges, value) in of_buckets.iter().zip(values) {
                    gauges.get_or_create(&labels).set(value);
                }
            }
        }
    }

    /// In the OpenMetrics text format.
    pub fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
