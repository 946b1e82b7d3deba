//! Takes in what the watches show of pods: their progress, restarts and signs of throttling.

use std::sync::Arc;

use rampmeter_api::Mode;
use rampmeter_host::{Draw, Event, Nanos, SECOND};
use rustc_hash::FxHashSet;

use super::tracked::{Basis, Observation, PodId, Standing, Terms, Tracked, Treatment};
use super::{Command, Engine, Note, Subject};
use crate::pod::{Facts, PodView, Stage, id_of};

/// About how long a throttled call takes to show in a pod's status or in an Event.
const SIGN_LAG: Nanos = 3 * SECOND;
const JUST_CREATED: Nanos = 5 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A change, as it happened.
    Watch,
    /// The state of things when the watch began, or began again.
    List,
    /// A list beside the watch, which may be older than what the watch has shown.
    Census,
}

impl Engine {
    pub fn pod_seen(&mut self, now: Nanos, view: &PodView, source: Source) {
        let id = id_of(view.uid());
        let Some((terms, rivals)) = self.terms_of(view).filter(|_| !view.deleting) else {
            return self.forget(id);
        };
        let is_new = !self.pods.contains_key(&id);
        if source == Source::Census && view.holding().is_some() && is_new {
            return;
        }
        let facts = Facts::of(view, terms.stamp.container.as_deref());
        if is_new {
            self.start_tracking(now, view, &terms, &facts, source);
        }
        self.change(now, id, false, |engine, pod| {
            pod.rivals = rivals;
            if source == Source::Census && view.holding().is_some() {
                return;
            }
            if !Arc::ptr_eq(&pod.terms, &terms) {
                engine.withdraw(pod);
                pod.terms = terms;
            }
            if source != Source::Census {
                engine.progress(now, pod, facts, view);
            }
        });
    }

    /// `None` for a pod that is none of our business, and of which nothing is kept.
    fn terms_of(&mut self, view: &PodView) -> Option<(Arc<Terms>, Box<[String]>)> {
        let namespace = view.namespace();
        let policies = self.catalog.selecting(namespace, &view.labels);
        let rivals = policies.iter().filter(|_| policies.len() > 1).map(|it| it.name().to_owned());
        let rivals = rivals.collect();
        let known = self.pods.get(&id_of(view.uid())).map(|pod| &pod.terms);
        let (stamp, treatment) = match (view.holding(), known) {
            // The leader may have settled a provisional stamp that the pod does not show yet.
            (Some(holding), Some(known))
                if known.holding() == Some(holding) && !known.stamp.provisional =>
            {
                return Some((Arc::clone(known), rivals));
            }
            (Some(holding), _) => (view.stamp(), Treatment::Held(holding)),
            (None, _) => {
                let policy = policies.first()?;
                let observed = policy.spec.mode == Mode::Observe;
                let treatment = if observed { Treatment::Observed } else { Treatment::Unpaced };
                (self.catalog.stamp(namespace, policy), treatment)
            }
        };
        let basis = Basis { namespace: namespace.to_owned(), stamp, treatment };
        Some((self.pools.terms(&self.catalog, basis), rivals))
    }

    fn start_tracking(
        &mut self,
        now: Nanos,
        view: &PodView,
        terms: &Arc<Terms>,
        facts: &Facts,
        source: Source,
    ) {
        let is_news = source == Source::Watch;
        if let Some(backlog) = self.pools.backlog(&terms.stamp.pool).filter(|_| is_news) {
            backlog.arrived(terms);
        }
        // Other machines' clocks are used only where we did not see it happen.
        let began = match facts.waiter_started() {
            Some(started) => started,
            // Time behind another owner's gate must not count towards maxWaitSeconds.
            None if view.edited && facts.stage == Stage::Waiting => now,
            None => facts.created,
        };
        let is_observed = terms.treatment == Treatment::Observed && !facts.skip;
        // A census may show a new pod just before the watch does.
        let is_new = is_news || (source == Source::Census && now < facts.created + JUST_CREATED);
        let is_rehearsed = is_observed && is_new && self.leading && facts.stage != Stage::Started;
        let pod = Tracked {
            id: id_of(view.uid()),
            name: view.name().into(),
            uid: view.uid().into(),
            terms: Arc::clone(terms),
            rivals: Box::default(),
            facts: facts.clone(),
            since: if is_news { now } else { began.min(now) },
            standing: Standing::Idle,
            timer: None,
            counted: None,
            dismissed: false,
            failed_releases: 0,
            retry_at: 0,
            evict_at: None,
            extended_to: 0,
            repeat_extension_at: None,
            observation: if is_rehearsed { Observation::Pending(now) } else { Observation::None },
        };
        if is_news && facts.stage == Stage::Waiting {
            self.explain(&pod, view);
        }
        self.nodes.add(&pod.facts);
        self.pods.insert(pod.id, Box::new(pod));
    }

    fn progress(&mut self, now: Nanos, pod: &mut Tracked, facts: Facts, view: &PodView) {
        let old = std::mem::replace(&mut pod.facts, facts);
        self.nodes.remove(&old);
        self.nodes.add(&pod.facts);
        let rerun = pod.facts.waiter_run.is_some() && pod.facts.waiter_run != old.waiter_run;
        if pod.facts.stage != old.stage || rerun {
            pod.since = now;
            if pod.facts.stage == Stage::Waiting {
                self.explain(pod, view);
            }
        }
        if rerun {
            (pod.extended_to, pod.repeat_extension_at) = (0, None);
        }

        let policy = || (pod.terms.namespace.clone(), pod.terms.stamp.policy.clone());
        if let Some(failure) = &pod.facts.waiter_failure {
            let failure = format!("{failure} (pod {}, image {})", pod.name, self.waiter_image);
            self.broken_waiters.entry(policy()).or_insert(failure);
        } else if rerun && !self.broken_waiters.is_empty() {
            self.broken_waiters.remove(&policy());
        }
        if !self.leading {
            return;
        }

        if pod.facts.stage == Stage::Started && old.stage != Stage::Started && !pod.is_paced() {
            self.metrics.unpaced_starts.inc();
        }
        // The core charges the start of a pod that it knows.
        let known = pod.standing != Standing::Idle && pod.terms.holding().is_some();
        let unasked = pod.facts.runs.saturating_sub(old.runs).saturating_sub(known.into());
        if unasked > 0 {
            let times = |it: &Draw| Draw { tokens: it.tokens.saturating_mul(unasked), ..*it };
            self.pools.tell(&pod.terms, Event::Spent(pod.terms.draws.iter().map(times).collect()));
            self.metrics.restarts.inc_by(pod.facts.runs.saturating_sub(old.runs.max(1)).into());
        }
        if pod.facts.throttled_at > old.throttled_at {
            self.back_off(now, &pod.terms, Facts::throttling_message(view).unwrap_or_default());
        }
    }

    /// Repeats in an Event what the pod was told at admission, unless it will hardly wait.
    fn explain(&mut self, pod: &Tracked, view: &PodView) {
        let Some(reason) = view.annotations.reason.clone().filter(|_| self.leading) else { return };
        if self
            .pools
            .get(&pod.terms.stamp.pool)
            .is_some_and(|it| it.backlog.ahead_of(&pod.terms).by_turns > 5 * SECOND)
        {
            self.commands.push(Command::Note(Note::normal(
                Subject::Pod(pod.reference()),
                "Queued",
                reason,
            )));
        }
    }

    /// Takes in a `FailedMount` Event that reports throttling.
    pub fn mount_throttled(&mut self, now: Nanos, uid: &str, message: &str) {
        if let Some(pod) = self.pods.get(&id_of(uid)).filter(|_| self.leading) {
            self.back_off(now, &Arc::clone(&pod.terms), message);
        }
    }

    /// Slows the buckets of the actions that the message names, or else all that the pod draws on.
    fn back_off(&mut self, now: Nanos, terms: &Terms, message: &str) {
        let Some(live) = self.pools.get(&terms.stamp.pool) else { return };
        let message = message.to_ascii_lowercase();
        let is_named = |(action, _): &(&str, u32)| {
            action
                .split_once(':')
                .is_some_and(|(_, name)| message.contains(&name.to_ascii_lowercase()))
        };
        let named = Draw::all_of(&live.pool.cost(terms.stamp.calls().filter(is_named)));
        let draws = if named.is_empty() { terms.draws.clone() } else { named };
        self.pools.tell(terms, Event::Throttled((draws, now.saturating_sub(SIGN_LAG))));
        self.metrics.throttling_signs.inc();
        self.revision += 1;
    }

    /// When our watch breaks, those of the kubelets probably have too.
    pub fn watch_broke(&mut self) {
        self.pools.tell_all(&Event::Disrupted);
        self.revision += 1;
    }

    pub fn pod_deleted(&mut self, uid: &str) {
        self.forget(id_of(uid));
    }

    /// After a new list, forgets the pods that were deleted while the watch was down.
    pub fn retain_pods(&mut self, listed: &FxHashSet<PodId>) {
        let gone: Vec<_> = self.pods.keys().filter(|id| !listed.contains(id)).copied().collect();
        gone.into_iter().for_each(|id| self.forget(id));
    }

    pub fn is_tracking(&self, id: PodId) -> bool {
        self.pods.contains_key(&id)
    }

    fn forget(&mut self, id: PodId) {
        let Some(mut pod) = self.pods.remove(&id) else { return };
        if let Some(due) = pod.timer {
            self.timers.remove(&(due, id));
        }
        self.withdraw(&mut pod);
        self.pools.uncount(&mut pod);
        self.nodes.remove(&pod.facts);
        self.revision += 1;
    }
}
