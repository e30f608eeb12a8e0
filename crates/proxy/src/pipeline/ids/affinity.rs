//! Which of an agent's replicas holds a call's task or conversation.

use gate_identity::{ReplicaTag, SecretKeys, Stamp};

use crate::agents::Placement;

/// What is known of a call's replica, from its seals, from the store or from who answered.
#[derive(Clone, Default)]
pub(super) struct ReplicaAffinity {
    /// The key and replica that new ids are sealed with.
    stamp: Option<Stamp>,
    replica: Option<ReplicaTag>,
    tie: Tie,
}

/// How firmly a call is tied to its replica.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Tie {
    #[default]
    Fixed,
    /// The call names only a context of the caller's making, which may leave an ejected replica.
    Movable,
    /// It has left, and the store has yet to be told.
    Moved,
}

impl ReplicaAffinity {
    /// For a call with an id that was sealed with `stamp`.
    pub(super) fn of_seal(stamp: Option<Stamp>) -> Self {
        Self { stamp, replica: stamp.map(|stamp| stamp.replica), tie: Tie::Fixed }
    }

    /// For a call whose replica is known, though none of its seals has been verified.
    pub(super) fn of_replica(replica: Option<ReplicaTag>) -> Self {
        Self { replica, ..Self::default() }
    }

    pub(super) fn stamp(&self) -> Option<Stamp> {
        self.stamp
    }

    pub(super) fn replica(&self) -> Option<ReplicaTag> {
        self.replica
    }

    /// Takes the replica that the store has for a caller's own id, unless a seal has named one.
    pub(super) fn restore(&mut self, stored: Option<ReplicaTag>, movable: bool) {
        self.replica = self.replica.or(stored);
        if movable {
            self.tie = Tie::Movable;
        }
    }

    /// The replica that the call must go to, or else the `id` that decides it.
    pub(super) fn placement<'a>(&self, id: Option<&'a str>) -> Placement<'a> {
        match (self.replica, id) {
            (Some(replica), Some(id)) if self.tie == Tie::Movable => Placement::Settled(id, replica),
            (Some(replica), _) => Placement::Sealed(replica),
            (None, Some(id)) => Placement::Context(id),
            (None, None) => Placement::Any,
        }
    }

    /// Notes the replica that the call went to.
    pub(super) fn place(&mut self, keys: &SecretKeys, replica: ReplicaTag) {
        self.stamp.get_or_insert_with(|| keys.stamp(replica));
        if self.tie == Tie::Movable {
            self.tie = if self.replica.replace(replica) == Some(replica) { Tie::Fixed } else { Tie::Moved };
        }
        self.replica.get_or_insert(replica);
    }

    /// The replica that the conversation has moved to, once.
    pub(super) fn take_move(&mut self) -> Option<ReplicaTag> {
        let moved = self.replica.filter(|_| self.tie == Tie::Moved)?;
        self.tie = Tie::Fixed;
        Some(moved)
    }
}
