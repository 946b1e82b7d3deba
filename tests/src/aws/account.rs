//! The judge: decides which calls an AWS account would throttle, on a clock that the caller supplies.

use std::collections::HashMap;
use std::time::Duration;

use super::{ACCESS_KEY, Call, Quota, Quotas, REGION, Summary};

/// Who calls what.
#[derive(Clone, Debug)]
pub struct Request {
    /// `service:Action`.
    pub action: String,
    pub region: String,
    /// The pod's name, where the client tells it.
    pub caller: String,
    pub access_key: String,
    pub user_agent: String,
}

impl Request {
    pub fn by(self, caller: &str) -> Self {
        Self { caller: caller.to_owned(), ..self }
    }
}

impl From<&str> for Request {
    fn from(action: &str) -> Self {
        Self {
            action: action.to_owned(),
            region: REGION.to_owned(),
            caller: String::new(),
            access_key: ACCESS_KEY.to_owned(),
            user_agent: String::new(),
        }
    }
}

/// A call's fate under both readings of AWS's documentation. Each keeps its own tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// By buckets that refill smoothly. This is the reading that the stand-in enforces.
    pub throttled: bool,
    /// By buckets that refill in one step as each period begins. For SSM, which holds one
    /// second's worth, that is a counter per clock second.
    pub throttled_by_counter: bool,
}

/// One AWS account: its buckets in every Region, and the record of calls.
///
/// Times count from an arbitrary whole second. Make calls in time order: a late one is recorded
/// at its own time, but judged as of the newest.
#[derive(Debug, Default)]
pub struct Account {
    quotas: Quotas,
    regions: HashMap<String, Vec<Tokens>>,
    neighbours: Vec<Neighbour>,
    calls: Vec<Call>,
}

/// Something outside the cluster that calls at an even rate.
#[derive(Debug)]
struct Neighbour {
    action: String,
    next: Duration,
    interval: Duration,
}

impl Account {
    pub fn new(quotas: Quotas) -> Self {
        Self { quotas, ..Self::default() }
    }

    /// Judges and records a call. An action's name will do as the request.
    pub fn call(&mut self, at: Duration, request: impl Into<Request>) -> Verdict {
        let Request { action, region, caller, access_key, user_agent } = request.into();
        self.let_neighbours_spend(at);
        let verdict = self.spend(at, &region, &action);
        self.calls.push(Call { at, action, region, caller, access_key, user_agent, verdict });
        verdict
    }

    /// From `at` on, a neighbour calls `action` in the default Region; a rate of 0 stops it.
    /// Its calls take tokens but stay out of the record.
    pub fn set_neighbour(&mut self, at: Duration, action: &str, per_second: f64) {
        self.let_neighbours_spend(at);
        self.neighbours.retain(|neighbour| neighbour.action != action);
        if per_second > 0.0 {
            let interval = Duration::from_secs_f64(per_second.recip());
            self.neighbours.push(Neighbour { action: action.to_owned(), next: at, interval });
        }
    }

    pub fn quotas(&self) -> &Quotas {
        &self.quotas
    }

    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    pub fn summary(&self) -> Summary {
        self.summary_of(|_| true)
    }

    pub fn summary_of(&self, keep: impl Fn(&Call) -> bool) -> Summary {
        let calls: Vec<_> = self.calls.iter().filter(|call| keep(call)).collect();
        Summary::new(&calls, &self.quotas)
    }

    fn let_neighbours_spend(&mut self, until: Duration) {
        while let Some(neighbour) =
            self.neighbours.iter_mut().filter(|n| n.next <= until).min_by_key(|n| n.next)
        {
            let (at, action) = (neighbour.next, neighbour.action.clone());
            neighbour.next += neighbour.interval;
            self.spend(at, REGION, &action);
        }
    }

    fn spend(&mut self, at: Duration, region: &str, action: &str) -> Verdict {
        let buckets = self
            .regions
            .entry(region.to_owned())
            .or_insert_with(|| self.quotas.iter().map(Tokens::full).collect());
        let mut covering: Vec<_> =
            self.quotas.iter().zip(buckets).filter(|(quota, _)| quota.covers(action)).collect();
        for (quota, tokens) in &mut covering {
            tokens.refill(quota, at);
        }
        let verdict = Verdict {
            throttled: covering.iter().any(|(quota, tokens)| tokens.smooth < token(quota)),
            throttled_by_counter: covering
                .iter()
                .any(|(quota, tokens)| tokens.stepped < token(quota)),
        };
        for (quota, tokens) in covering {
            if !verdict.throttled {
                tokens.smooth -= token(quota);
            }
            if !verdict.throttled_by_counter {
                tokens.stepped -= token(quota);
            }
        }
        verdict
    }
}

/// The size of a token, chosen so that a nanosecond's refill is a whole number.
fn token(quota: &Quota) -> u128 {
    quota.period.as_nanos()
}

/// What one bucket holds under each reading.
#[derive(Debug)]
struct Tokens {
    smooth: u128,
    stepped: u128,
    as_of_nanos: u128,
}

impl Tokens {
    fn full(quota: &Quota) -> Self {
        let capacity = u128::from(quota.burst) * token(quota);
        Self { smooth: capacity, stepped: capacity, as_of_nanos: 0 }
    }

    fn refill(&mut self, quota: &Quota, at: Duration) {
        let now = at.as_nanos().max(self.as_of_nanos);
        let (period, refill) = (quota.period.as_nanos(), u128::from(quota.refill));
        let capacity = u128::from(quota.burst) * token(quota);
        let steps = now / period - self.as_of_nanos / period;
        self.smooth = capacity.min(self.smooth + (now - self.as_of_nanos) * refill);
        self.stepped = capacity.min(self.stepped + steps * period * refill);
        self.as_of_nanos = now;
    }
}
