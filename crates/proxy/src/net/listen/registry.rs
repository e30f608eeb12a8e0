//! The open connections of one port: their caps, and their spread over the workers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gate_policy::Limits;
use parking_lot::Mutex;

use super::state::{CloseReason, ConnectionState};

pub(super) struct Registry(Mutex<Open>);

#[derive(Default)]
struct Open {
    /// Ids rise, so the first of each collection is the oldest.
    all: BTreeMap<u64, Arc<ConnectionState>>,
    unauthenticated: BTreeSet<u64>,
    /// Those that stay open between requests with a large buffer.
    enlarged: BTreeSet<u64>,
    next_id: u64,
    per_worker: Vec<usize>,
    draining: bool,
}

/// A connection's place, which it gives up when this is dropped.
pub(super) struct Ticket {
    pub(super) state: Arc<ConnectionState>,
    pub(super) registry: Arc<Registry>,
    worker: usize,
}

impl Registry {
    pub(super) fn new(workers: usize) -> Self {
        Self(Mutex::new(Open { per_worker: vec![0; workers], ..Open::default() }))
    }

    /// Places a new connection on the worker that has fewest.
    ///
    /// At a cap, the oldest connection that has shown no credential makes way. Turning the newcomer
    /// away instead would let idle sockets lock every caller out.
    pub(super) fn admit(self: &Arc<Self>, limits: &Limits, count: impl Fn(CloseReason)) -> Option<Ticket> {
        let open = &mut *self.0.lock();
        if open.all.len() >= limits.connections
            || open.unauthenticated.len() >= limits.unauthenticated_connections
        {
            let Some(oldest) = open.unauthenticated.pop_first().and_then(|id| open.all.remove(&id)) else {
                count(CloseReason::Full);
                return None;
            };
            oldest.close();
            count(CloseReason::Evicted);
        }
        let (worker, load) = open.per_worker.iter_mut().enumerate().min_by_key(|(_, load)| **load)?;
        *load += 1;
        let state = Arc::new(ConnectionState::new(open.next_id));
        open.next_id += 1;
        open.unauthenticated.insert(state.id);
        open.all.insert(state.id, Arc::clone(&state));
        if open.draining {
            state.drain();
        }
        Some(Ticket { state, registry: Arc::clone(self), worker })
    }

    pub(super) fn mark_authenticated(&self, state: &ConnectionState) {
        if state.mark_authenticated() {
            self.0.lock().unauthenticated.remove(&state.id);
        }
    }

    /// Whether a connection has, or now gets, one of the `max` places for large buffers.
    pub(super) fn keeps_enlarged(&self, id: u64, max: usize) -> bool {
        let enlarged = &mut self.0.lock().enlarged;
        enlarged.contains(&id) || (enlarged.len() < max && enlarged.insert(id))
    }

    pub(super) fn len(&self) -> usize {
        self.0.lock().all.len()
    }

    /// Drains every connection, including one that is being accepted now.
    pub(super) fn drain(&self) {
        self.0.lock().draining = true;
        self.visit(|state| _ = state.drain());
    }

    /// Visits every open connection, holding the lock only briefly, since workers need it too.
    pub(super) fn visit(&self, mut visitor: impl FnMut(&ConnectionState)) {
        let (mut from, end, mut some) = (0, self.0.lock().next_id, Vec::new());
        loop {
            some.extend(self.0.lock().all.range(from..end).take(256).map(|(_, state)| Arc::clone(state)));
            let Some(last) = some.last() else { return };
            from = last.id + 1;
            some.drain(..).for_each(|state| visitor(&state));
        }
    }
}

impl Ticket {
    pub(super) fn worker(&self) -> usize {
        self.worker
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut open = self.registry.0.lock();
        open.all.remove(&self.state.id);
        open.unauthenticated.remove(&self.state.id);
        open.enlarged.remove(&self.state.id);
        if let Some(load) = open.per_worker.get_mut(self.worker) {
            *load -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_go_to_the_emptiest_worker_and_all_are_visited() {
        let registry = Arc::new(Registry::new(3));
        let admit = || registry.admit(&Limits::default(), |reason| panic!("{reason:?}")).unwrap();
        let mut tickets: Vec<_> = (0..900).map(|_| admit()).collect();
        assert_eq!(registry.0.lock().per_worker, [300; 3]);
        tickets.retain(|ticket| ticket.worker() != 1);
        assert_eq!(admit().worker(), 1);
        registry.drain();
        assert!(tickets.iter().all(|ticket| ticket.state.is_draining()));
    }

    #[test]
    fn unauthenticated_connections_make_way_and_others_do_not() {
        let registry = Arc::new(Registry::new(1));
        let limits = Limits { connections: 3, unauthenticated_connections: 2, ..Limits::default() };
        let admit = || registry.admit(&limits, |_| {});
        let [first, second] = [admit().unwrap(), admit().unwrap()];
        assert!(!first.state.is_closed());
        let third = admit().unwrap();
        assert!(first.state.is_closed() && !second.state.is_closed());

        registry.mark_authenticated(&second.state);
        registry.mark_authenticated(&third.state);
        let fourth = admit().unwrap();
        registry.mark_authenticated(&fourth.state);
        assert!(admit().is_none() && !second.state.is_closed());
        drop(fourth);
        assert!(admit().is_some());
    }
}
