//! The ledgers of all Regions, in data that Envoy's threads share and change by compare-and-swap.

use rampmeter_core::Nanos;

use crate::ledger::Ledger;

/// More than AWS has. Clients choose the Region and Envoy never frees a key, so any further
/// Regions share one ledger, which can only slow them down.
pub const MAX_REGIONS: usize = 64;
/// The number changes with the layout, so that two versions of the module never misread each other.
const DIRECTORY: &str = "rampmeter/1";
/// Envoy writes a missing key whatever version is named, and overwrites any key if none is. Naming
/// one that no new key has makes the write "create if absent", so first use has no race.
const ABSENT: u32 = u32::MAX;

/// What the filter needs of Envoy to keep time and state.
pub trait Host {
    fn wall_clock(&self) -> Nanos;

    /// A value and its version.
    fn get(&self, key: &str) -> Option<(Vec<u8>, u32)>;

    /// Writes a value unless the key exists with another version, and says whether it did.
    fn set(&self, key: &str, value: &[u8], version: u32) -> bool;
}

/// Names one ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Region(usize);

pub struct Store<H> {
    host: H,
    /// A copy of the shared directory, which only grows.
    regions: Vec<String>,
    keys: Vec<String>,
}

impl<H: Host> Store<H> {
    pub fn new(host: H) -> Self {
        let keys = (0..=MAX_REGIONS).map(|index| format!("{DIRECTORY}/{index}")).collect();
        Self { host, regions: Vec::new(), keys }
    }

    pub fn wall_clock(&self) -> Nanos {
        self.host.wall_clock()
    }

    /// `name` must hold no white space.
    pub fn region(&mut self, name: &str) -> Region {
        let find = |regions: &[String]| {
            let known = regions.iter().position(|region| region == name);
            known.or((regions.len() >= MAX_REGIONS).then_some(MAX_REGIONS))
        };
        loop {
            if let Some(index) = find(&self.regions) {
                return Region(index);
            }
            self.regions = self.swap(DIRECTORY, |old| {
                let old = String::from_utf8_lossy(old);
                let mut regions: Vec<_> = old.split_whitespace().map(str::to_owned).collect();
                if find(&regions).is_none() {
                    regions.push(name.to_owned());
                }
                (regions.join(" ").into_bytes(), regions)
            });
        }
    }

    /// Applies `change` atomically. It runs again whenever another thread wrote first.
    pub fn update<T>(&self, Region(index): Region, change: impl Fn(&mut Ledger) -> T) -> T {
        self.swap(&self.keys[index], |old| {
            let mut ledger = Ledger::decode(old).unwrap_or_default();
            // Read after the ledger, the time is never older than that of the last write.
            ledger.advance(self.host.wall_clock());
            let outcome = change(&mut ledger);
            (ledger.encode(), outcome)
        })
    }

    fn swap<T>(&self, key: &str, change: impl Fn(&[u8]) -> (Vec<u8>, T)) -> T {
        loop {
            let (old, version) = self.host.get(key).unwrap_or((Vec::new(), ABSENT));
            let (new, outcome) = change(&old);
            if self.host.set(key, &new, version) {
                return outcome;
            }
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use std::collections::HashMap;
    use std::sync::atomic::{AtomicU64, Ordering};
    use std::sync::{Barrier, Mutex};
    use std::thread;

    use super::*;
    use crate::config::Config;
    use crate::ledger::Admission;

    /// Shared data with Envoy's rules, and a clock that tests set.
    #[derive(Default)]
    pub struct FakeHost {
        pub elapsed: AtomicU64,
        data: Mutex<HashMap<String, (Vec<u8>, u32)>>,
    }

    impl Host for &FakeHost {
        fn wall_clock(&self) -> Nanos {
            (1 << 60) + self.elapsed.load(Ordering::Relaxed)
        }

        fn get(&self, key: &str) -> Option<(Vec<u8>, u32)> {
            let found = self.data.lock().unwrap().get(key).cloned();
            // Invites another thread in between the read and the write.
            thread::yield_now();
            found
        }

        fn set(&self, key: &str, value: &[u8], version: u32) -> bool {
            let mut data = self.data.lock().unwrap();
            let current = data.get(key).map(|&(_, current)| current);
            let matches = version == 0 || current.is_none_or(|current| current == version);
            if matches {
                data.insert(key.to_owned(), (value.to_vec(), current.unwrap_or(0) + 1));
            }
            matches
        }
    }

    #[test]
    fn threads_that_start_together_share_one_burst_in_each_region() {
        let config = Config::parse(br#"{"maxWaitSeconds": 0}"#).unwrap();
        let charge = config.charge("ssm", Some("PutParameter")).unwrap();
        let (host, barrier) = (FakeHost::default(), Barrier::new(4));
        let work = || {
            let mut store = Store::new(&host);
            let passes = |name: &usize| {
                barrier.wait();
                let region = store.region(&format!("region-{name}"));
                store.update(region, |ledger| ledger.admit(&config, charge)) == Admission::Pass
            };
            (0..200).filter(passes).count()
        };
        let passed: usize = thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(work)).into_iter().map(|it| it.join().unwrap()).sum()
        });
        let (burst, ledgers) = (2, MAX_REGIONS + 1);
        assert_eq!(passed, burst * ledgers);
        assert_eq!(host.data.lock().unwrap().len(), ledgers + 1);
    }
}
