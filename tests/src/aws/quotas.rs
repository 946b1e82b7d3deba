//! The limits that AWS documents, per account and Region.

use std::time::Duration;

/// One token bucket and the actions that draw on it.
#[derive(Clone, Debug)]
pub struct Quota {
    pub name: String,
    pub burst: u32,
    /// Tokens gained in each `period`.
    pub refill: u32,
    pub period: Duration,
    /// `service:Action` in any letter case; a final `*` matches any ending.
    pub actions: Vec<String>,
}

impl Quota {
    /// A bucket that gains `refill` tokens a second.
    pub fn new(name: &str, burst: u32, refill: u32, actions: &[&str]) -> Self {
        Self {
            name: name.to_owned(),
            burst,
            refill,
            period: Duration::from_secs(1),
            actions: actions.iter().map(|&action| action.to_owned()).collect(),
        }
    }

    /// A limit stated only as a rate, read as a bucket that holds one second's worth.
    fn flat(name: &str, rate: u32, actions: &[&str]) -> Self {
        Self::new(name, rate, rate, actions)
    }

    pub fn per_second(&self) -> f64 {
        f64::from(self.refill) / self.period.as_secs_f64()
    }

    pub fn covers(&self, action: &str) -> bool {
        self.actions.iter().any(|pattern| match pattern.strip_suffix('*') {
            Some(stem) => {
                action.get(..stem.len()).is_some_and(|start| start.eq_ignore_ascii_case(stem))
            }
            None => action.eq_ignore_ascii_case(pattern),
        })
    }

    /// The least time in which this quota lets `calls` through, starting full.
    pub fn bound(&self, calls: usize) -> Duration {
        let beyond_burst = calls.saturating_sub(self.burst as usize);
        Duration::try_from_secs_f64(beyond_burst as f64 / self.per_second())
            .unwrap_or(Duration::MAX)
    }
}

/// Every limit of an account. An action that none covers is never throttled.
#[derive(Clone, Debug)]
pub struct Quotas(Vec<Quota>);

impl Quotas {
    pub fn standard() -> Self {
        let reads = ["ssm:GetParameter", "ssm:GetParameters", "ssm:GetParametersByPath"];
        Self::common(3, 3).with(Quota::flat("ssm-read", 40, &reads))
    }

    /// With Parameter Store's higher throughput switched on.
    pub fn higher_throughput() -> Self {
        Self::common(5, 10)
            .with(Quota::flat("ssm-get-parameter", 10_000, &["ssm:GetParameter"]))
            .with(Quota::flat("ssm-get-parameters", 1_000, &["ssm:GetParameters"]))
            .with(Quota::flat("ssm-get-parameters-by-path", 100, &["ssm:GetParametersByPath"]))
    }

    fn common(ssm_delete: u32, ssm_manage: u32) -> Self {
        let manage = [
            "ssm:DescribeParameters",
            "ssm:GetParameterHistory",
            "ssm:LabelParameterVersion",
            "ssm:UnlabelParameterVersion",
            "ssm:PutParameter",
        ];
        Self(vec![
            Quota::flat("ssm-delete", ssm_delete, &["ssm:DeleteParameter", "ssm:DeleteParameters"]),
            Quota::flat("ssm-manage", ssm_manage, &manage),
            Quota::new("rds", 300, 12, &["rds:*"]),
            Quota::flat("secretsmanager-read", 10_000, &["secretsmanager:GetSecretValue"]),
            Quota::flat("secretsmanager-batch", 100, &["secretsmanager:BatchGetSecretValue"]),
        ])
    }

    /// Adds a quota, in place of any that has its name.
    pub fn with(mut self, quota: Quota) -> Self {
        self.0.retain(|other| other.name != quota.name);
        self.0.push(quota);
        self
    }

    pub fn iter(&self) -> impl Iterator<Item = &Quota> {
        self.0.iter()
    }
}

impl Default for Quotas {
    fn default() -> Self {
        Self::standard()
    }
}
