//! Ids that carry the proof of who owns them.
//!
//! A sealed id is the agent's id, then `_g1`, then 20 base64url characters that spell 3 bytes of
//! replica and 12 of MAC. Fifteen bytes leave base64 no spare bits, so a seal has one spelling.
//! Callers keep these ids, so every later release must open this form.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use uuid::fmt::Hyphenated;
use uuid::{Uuid, Version};

use crate::SecretKeys;

const MARK: &str = "_g1";
const MAC_BYTES: usize = 12;
const SEAL_BYTES: usize = 3 + MAC_BYTES;

/// How many characters a seal adds to an id.
pub const SEAL_LENGTH: usize = MARK.len() + SEAL_BYTES / 3 * 4;

/// What an id names. A seal for one kind does not open as the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IdKind {
    /// A task.
    Task = 1,
    /// A context, or a 0.1 session.
    Context = 2,
}

/// Names the replica of an agent that made an id, without showing its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReplicaTag([u8; 3]);

impl ReplicaTag {
    /// The tag of the replica at this address.
    pub fn of(address: &str) -> Self {
        let [a, b, c, ..] = blake3::derive_key("a2a-gate v1 replica", address.as_bytes());
        Self([a, b, c])
    }
}

/// The choices behind a seal. Sealing with the stamp that an id came with gives the same id back,
/// even after `secret_key` has rotated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    key: usize,
    /// The replica that holds the task or context.
    pub replica: ReplicaTag,
}

impl SecretKeys {
    /// The stamp for new ids.
    pub fn stamp(&self, replica: ReplicaTag) -> Stamp {
        Stamp { key: 0, replica }
    }

    /// The agent's `id` as its owner sees it.
    pub fn seal(&self, stamp: Stamp, owner: &str, agent: &str, kind: IdKind, id: &str) -> String {
        let keys = self.all().nth(stamp.key).unwrap_or(self.first());
        let mac = digest::<MAC_BYTES>(&keys.seal, owner, agent, kind, &stamp.replica.0, id);
        let mut seal = [0; SEAL_BYTES];
        let (replica, rest) = seal.split_at_mut(3);
        replica.copy_from_slice(&stamp.replica.0);
        rest.copy_from_slice(&mac);

        let mut sealed = String::with_capacity(id.len() + SEAL_LENGTH);
        sealed.push_str(id);
        sealed.push_str(MARK);
        BASE64_URL_SAFE_NO_PAD.encode_string(seal, &mut sealed);
        sealed
    }

    /// The agent's id, if we sealed it for this owner, agent and kind.
    pub fn open<'a>(
        &self,
        owner: &str,
        agent: &str,
        kind: IdKind,
        sealed: &'a str,
    ) -> Option<(&'a str, Stamp)> {
        let (id, replica, mac) = split(sealed)?;
        let key = self.all().position(|keys| {
            let expected = digest::<MAC_BYTES>(&keys.seal, owner, agent, kind, &replica.0, id);
            verify_slices_are_equal(&expected, &mac).is_ok()
        })?;
        Some((id, Stamp { key, replica }))
    }

    /// The id by which the agent knows one that a caller made up: a version 8 UUID.
    pub fn alias(&self, owner: &str, agent: &str, kind: IdKind, written: &str) -> String {
        let hash = digest(&self.first().alias, owner, agent, kind, &[], written);
        uuid::Builder::from_custom_bytes(hash).into_uuid().to_string()
    }
}

/// Takes off whatever has the shape of a seal, and checks nothing. It is only for callers that may
/// reach any task.
pub fn strip_seal(id: &str) -> Option<(&str, ReplicaTag)> {
    split(id).map(|(id, replica, _)| (id, replica))
}

/// Whether the id has the shape that [`SecretKeys::alias`] gives.
pub fn is_alias(id: &str) -> bool {
    id.len() == Hyphenated::LENGTH
        && Uuid::try_parse(id).is_ok_and(|uuid| uuid.get_version() == Some(Version::Custom))
}

fn split(sealed: &str) -> Option<(&str, ReplicaTag, [u8; MAC_BYTES])> {
    let (id, seal) = sealed.split_at_checked(sealed.len().checked_sub(SEAL_LENGTH)?)?;
    let mut bytes = [0; SEAL_BYTES];
    BASE64_URL_SAFE_NO_PAD.decode_slice(seal.strip_prefix(MARK)?, &mut bytes).ok()?;
    let [a, b, c, mac @ ..] = bytes;
    Some((id, ReplicaTag([a, b, c]), mac))
}

/// Keyed BLAKE3 over the fields, each behind its length so that none can run into the next.
fn digest<const N: usize>(
    key: &[u8; 32],
    owner: &str,
    agent: &str,
    kind: IdKind,
    replica: &[u8],
    id: &str,
) -> [u8; N] {
    let mut input = Vec::with_capacity(256);
    for field in [owner.as_bytes(), agent.as_bytes(), &[kind as u8], replica, id.as_bytes()] {
        input.extend_from_slice(&(field.len() as u64).to_le_bytes());
        input.extend_from_slice(field);
    }
    let hash = blake3::keyed_hash(key, &input);
    let mut out = [0; N];
    out.iter_mut().zip(hash.as_bytes()).for_each(|(out, byte)| *out = *byte);
    out
}
