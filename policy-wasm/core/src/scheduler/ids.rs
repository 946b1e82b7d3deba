//! A map by pod id that keeps consecutive ids together in memory.
//!
//! Hosts tend to number pods in order, and a workload's pods leave in that order. In a long queue
//! a scattering hash would make each of them cost two cache misses.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, Hasher};

use rustc_hash::FxBuildHasher;

pub(super) type IdMap<V> = HashMap<u64, V, BuildHasherDefault<IdHasher>>;

const NEIGHBOURS: u64 = 16;

#[derive(Default)]
pub(super) struct IdHasher(u64);

impl Hasher for IdHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = FxBuildHasher.hash_one(bytes);
    }

    fn write_u64(&mut self, id: u64) {
        // The map picks a slot by the low bits, and tells neighbours apart by the high ones.
        let place = id % NEIGHBOURS;
        let run = FxBuildHasher.hash_one(id / NEIGHBOURS) & !(NEIGHBOURS - 1);
        self.0 = run ^ place ^ (place << (usize::BITS - 4));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
