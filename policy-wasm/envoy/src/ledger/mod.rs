//! One Region's buckets and its queue, which all threads share as bytes.
//!
//! Any thread may grant any ticket, by taking it out of the queue; its owner then finds it gone.
//! So the order holds across threads, and a ticket whose owner has died blocks nobody for long.

use rampmeter_core::{Bucket, Decision, Limiter, Nanos};

use crate::config::{Charge, Config};

/// The most calls that may wait for one bucket.
pub const MAX_WAITING: u32 = 1_000;
/// Sets of slots are bits of one word. A configuration has at most 40 buckets.
const MAX_SLOTS: usize = 64;
const SLOT_BYTES: usize = 8 + Limiter::SAVED_BYTES;

/// A place in the queue. Earlier ones are lower.
pub type Ticket = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Pass,
    Hold(Ticket),
    /// It would have had to wait this long.
    Refuse(Nanos),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ledger {
    /// Follows the host's wall clock, but never backwards.
    now: Nanos,
    wall: Nanos,
    /// When a token was last taken.
    last_spent: Nanos,
    last_ticket: Ticket,
    /// Buckets by the hash of their name. Two configurations overlap during a reload, so slots
    /// belong to the ledger and outlive both.
    slots: Vec<(u64, Limiter)>,
    /// Tickets in order, each with the set of slots that it needs.
    queue: Vec<(Ticket, u64)>,
}

impl Ledger {
    pub fn now(&self) -> Nanos {
        self.now
    }

    pub fn advance(&mut self, wall: Nanos) {
        self.now = self.now.saturating_add(wall.saturating_sub(self.wall));
        self.wall = wall;
    }

    pub fn admit(&mut self, config: &Config, charge: Charge) -> Admission {
        let needs = self.adopt(config, charge);
        self.last_ticket += 1;
        let (ticket, earlier) = (self.last_ticket, self.queue.len());
        self.queue.push((ticket, needs));
        self.serve();
        if !self.is_waiting(ticket) {
            // Calls that were granted in the same pass are still paused, and must leave first.
            let alone = self.queue.len() == earlier;
            return if alone { Admission::Pass } else { Admission::Hold(ticket) };
        }
        self.queue.pop();
        let (ahead, wait) = self.backlog(needs);
        if ahead >= MAX_WAITING || wait > config.max_wait {
            return Admission::Refuse(wait);
        }
        self.queue.push((ticket, needs));
        Admission::Hold(ticket)
    }

    /// Takes tokens for up to `wanted` later calls, and returns how many. They may go unused, so
    /// it takes at most 1% of what any bucket holds, and none from one that a call waits for.
    pub fn prepay(&mut self, config: &Config, charge: Charge, wanted: u32) -> u32 {
        let needs = self.adopt(config, charge);
        if self.queue.iter().any(|(_, other)| other & needs != 0) {
            return 0;
        }
        let spare = |slot: usize| self.slots[slot].1.bucket().tokens(self.now) / 100;
        let calls = members(needs).map(spare).fold(wanted, u32::min);
        for slot in members(needs) {
            self.slots[slot].1.take(self.now, calls);
        }
        calls
    }

    /// Grants every ticket whose turn has come, and returns the time until the next one's.
    ///
    /// A call takes from all of its buckets or none. While it waits for one, later calls may use
    /// the others, but must leave it a token in each.
    pub fn serve(&mut self) -> Nanos {
        let Self { now, slots, queue, last_spent, .. } = self;
        let (mut claimed, mut stuck, mut next) = (0u64, 0, Nanos::MAX);
        queue.retain(|&(_, needs)| {
            // This keeps a long queue of like calls cheap.
            if needs == stuck {
                return true;
            }
            let tokens = |slot: usize| 1 + (claimed >> slot & 1) as u32;
            let check = |slot: usize| slots[slot].1.bucket().check(*now, tokens(slot));
            match members(needs).map(check).max().unwrap_or(Decision::Granted) {
                Decision::Granted => {
                    for slot in members(needs) {
                        slots[slot].1.take(*now, 1);
                    }
                    *last_spent = *now;
                    return false;
                }
                Decision::Wait(wait) => next = next.min(wait),
                Decision::NeverFits => {}
            }
            (claimed, stuck) = (claimed | needs, needs);
            true
        });
        next
    }

    pub fn is_waiting(&self, ticket: Ticket) -> bool {
        self.position(ticket).is_some()
    }

    /// Takes a waiting ticket out at no cost, and returns how long a new one like it would wait.
    pub fn cancel(&mut self, ticket: Ticket) -> Option<Nanos> {
        let (_, needs) = self.queue.remove(self.position(ticket)?);
        Some(self.backlog(needs).1)
    }

    /// Backs off the buckets of a call that AWS throttled, and says whether that was news.
    pub fn throttled(&mut self, config: &Config, charge: Charge, sent_at: Nanos) -> bool {
        members(self.adopt(config, charge)).fold(false, |news, slot| {
            let (name, limiter) = &mut self.slots[slot];
            limiter.throttled(self.now, sent_at, &config.backoff, *name) | news
        })
    }

    fn position(&self, ticket: Ticket) -> Option<usize> {
        self.queue.binary_search_by_key(&ticket, |&(ticket, _)| ticket).ok()
    }

    /// The longest line at any of these slots, and the longest wait at the end of one.
    fn backlog(&self, needs: u64) -> (u32, Nanos) {
        members(needs).fold((0, 0), |(longest, wait), slot| {
            let ahead = self.queue.iter().filter(|(_, other)| other >> slot & 1 == 1).count();
            let own = self.slots[slot].1.wait_behind(self.now, ahead as u32);
            (longest.max(ahead as u32), wait.max(own))
        })
    }

    /// Gives every bucket of `config` a slot with its quota, and returns the slots of `charge`.
    fn adopt(&mut self, config: &Config, charge: Charge) -> u64 {
        let mut needs = 0;
        for (index, &(name, quota)) in config.quotas.iter().enumerate() {
            let slot = self.slots.iter().position(|&(it, _)| it == name).unwrap_or_else(|| {
                // Its actions may have been charged to some other bucket until now.
                let bucket = match self.last_spent {
                    0 => Bucket::full(quota),
                    at => Bucket::empty(quota, at),
                };
                self.insert(config, (name, Limiter::new(bucket)))
            });
            self.slots[slot].1.set_quota(self.now, quota);
            needs |= (charge.0 >> index & 1) << slot;
        }
        needs
    }

    fn insert(&mut self, config: &Config, new: (u64, Limiter)) -> usize {
        let is_stale = |&(name, _): &(u64, Limiter)| config.quotas.iter().all(|it| it.0 != name);
        match self.slots.iter().position(is_stale) {
            Some(slot) if self.slots.len() == MAX_SLOTS => {
                self.slots[slot] = new;
                slot
            }
            _ => {
                self.slots.push(new);
                self.slots.len() - 1
            }
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let slots = self.slots.len();
        let head = [self.now, self.wall, self.last_spent, self.last_ticket, slots as u64];
        let mut bytes = Vec::with_capacity(40 + slots * SLOT_BYTES + self.queue.len() * 16);
        bytes.extend_from_slice(head.map(u64::to_le_bytes).as_flattened());
        for (name, limiter) in &self.slots {
            bytes.extend_from_slice(&name.to_le_bytes());
            bytes.extend_from_slice(&limiter.save());
        }
        for (ticket, needs) in &self.queue {
            bytes.extend_from_slice(&ticket.to_le_bytes());
            bytes.extend_from_slice(&needs.to_le_bytes());
        }
        bytes
    }

    /// `None` for bytes that [`Ledger::encode`] cannot have written.
    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let rest = &mut bytes;
        let (now, wall, last_spent, last_ticket) =
            (word(rest)?, word(rest)?, word(rest)?, word(rest)?);
        let count = word(rest).filter(|&count| count <= MAX_SLOTS as u64)?;
        let mut slots = Vec::with_capacity(count as usize);
        for _ in 0..count {
            slots.push((word(rest)?, Limiter::restore(rest.split_off(..Limiter::SAVED_BYTES)?)?));
        }
        let in_range = |needs: &u64| needs.unbounded_shr(count as u32) == 0;
        let mut queue = Vec::with_capacity(rest.len() / 16 + 1);
        while !rest.is_empty() {
            queue.push((word(rest)?, word(rest).filter(in_range)?));
        }
        Some(Self { now, wall, last_spent, last_ticket, slots, queue })
    }
}

fn word(bytes: &mut &[u8]) -> Option<u64> {
    Some(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?))
}

fn members(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

#[cfg(test)]
mod tests;
