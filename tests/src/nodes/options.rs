//! How simulated nodes behave. The defaults were measured on a Kubernetes 1.34 kubelet with containerd.

use std::ops::Range;
use std::time::Duration;

/// Ranges are in seconds; each use draws evenly from its range.
#[derive(Clone, Debug)]
pub struct Options {
    pub count: usize,
    pub pods_per_node: u32,
    /// The only namespace whose pods they run, if any. It is their [`super::GROUP`] label.
    pub namespace: Option<String>,
    /// Fixes every draw. The order in which the API server delivers pods still varies.
    pub seed: u64,
    /// From a pod's binding until its first container runs.
    pub sandbox_start: Range<f64>,
    /// From a change of annotations until the pod's files show it.
    pub annotation_refresh: Range<f64>,
    /// The share of those refreshes that the kubelet loses.
    pub lost_refreshes: f64,
    /// Until a lost refresh is made up for, unless another patch comes first.
    pub periodic_sync: Range<f64>,
    /// From a change on the node until the API server has it.
    pub status_lag: Range<f64>,
    /// The wait before a container's second restart. It doubles from there, and the first has none.
    pub restart_backoff: Duration,
    /// By the start of an image's name; `None` never pulls. Other images are there already.
    pulls: Vec<(String, Option<Range<f64>>)>,
}

impl Options {
    pub fn new(count: usize) -> Self {
        Self {
            count,
            pods_per_node: 250,
            namespace: None,
            seed: 0,
            sandbox_start: 0.42..0.46,
            annotation_refresh: 0.02..0.3,
            lost_refreshes: 1.0 / 80.0,
            periodic_sync: 60.0..90.0,
            status_lag: 1.5..2.0,
            restart_backoff: Duration::from_secs(10),
            pulls: Vec::new(),
        }
    }

    pub fn only_for(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self }
    }

    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    pub fn pods_per_node(self, pods_per_node: u32) -> Self {
        Self { pods_per_node, ..self }
    }

    pub fn lost_refreshes(self, lost_refreshes: f64) -> Self {
        Self { lost_refreshes, ..self }
    }

    pub fn restart_backoff(self, restart_backoff: Duration) -> Self {
        Self { restart_backoff, ..self }
    }

    /// Each node takes this long to pull an image whose name starts with `image`, when first needed.
    pub fn pull_time(mut self, image: &str, seconds: Range<f64>) -> Self {
        self.pulls.push((image.to_owned(), Some(seconds)));
        self
    }

    /// No node can pull an image whose name starts with `image`.
    pub fn unpullable(mut self, image: &str) -> Self {
        self.pulls.push((image.to_owned(), None));
        self
    }

    /// `None` if it never pulls.
    pub(super) fn pull_of(&self, image: &str) -> Option<Range<f64>> {
        let rule = self.pulls.iter().find(|(prefix, _)| image.starts_with(prefix));
        rule.map_or(Some(0.0..0.0), |(_, time)| time.clone())
    }
}

pub(super) fn draw(rng: &mut fastrand::Rng, seconds: &Range<f64>) -> Duration {
    Duration::from_secs_f64(seconds.start + rng.f64() * (seconds.end - seconds.start))
}
