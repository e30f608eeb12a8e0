//! Finds names of agents and skills that could be taken for other names.
//!
//! Of two look-alikes one stays, or else an impostor could hide its victim. A name from the policy
//! beats one from a card, and ASCII beats other text; after that, the first agent and skill win.

use std::collections::BTreeMap;
use std::sync::Arc;

use blake3::Hash;
use foldhash::{HashMap, HashSet};
use gate_policy::Agent;
use gate_protocol::card::Card;
use gate_sanitize::names::{mixes_scripts, skeleton};

/// Enough of a name to recognise it in a report.
const QUOTED_CHARACTERS: usize = 64;
/// One card must not flood the audit log.
const MAX_REPORTS: usize = 64;

/// The names in use, by what they look like.
#[derive(Default)]
pub(super) struct Names {
    by_skeleton: HashMap<Hash, BTreeMap<Rank, Claim>>,
    /// The keys in `by_skeleton` of each card's names, by the agent's index.
    claimed: HashMap<usize, Vec<(Hash, Rank)>>,
}

/// Of names that look alike, the one with the lowest rank is shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    from_card: bool,
    beyond_ascii: bool,
    agent: usize,
    place: usize,
}

/// One agent's use of one name. It keeps hashes, since a long name may be compared with thousands of others.
struct Claim {
    quoted: String,
    lower_case: Hash,
    /// Whether it is the agent's name in the policy.
    is_own: bool,
    agent: Arc<str>,
    reported: bool,
}

impl Names {
    pub(super) fn of_agents(agents: &[Arc<Agent>]) -> Self {
        let mut names = Self::default();
        for agent in agents {
            let rank = Rank { from_card: false, beyond_ascii: false, agent: agent.index, place: 0 };
            let claim = Claim::new(agent, &agent.name);
            names.by_skeleton.entry(key_of(&agent.name)).or_default().insert(rank, claim);
        }
        names
    }

    pub(super) fn of_card(agent: &Agent, card: &Card) -> Self {
        let mut names = Self::default();
        names.replace(agent, card);
        names
    }

    /// Replaces `agent`'s names with those in `card`. Returns each name that is newly withheld, with
    /// its agent, which may be another one.
    pub(super) fn replace(&mut self, agent: &Agent, card: &Card) -> Vec<(Arc<str>, String)> {
        for (key, rank) in self.claimed.remove(&agent.index).unwrap_or_default() {
            if self
                .by_skeleton
                .get_mut(&key)
                .is_some_and(|claims| claims.remove(&rank).is_some() && claims.is_empty())
            {
                self.by_skeleton.remove(&key);
            }
        }
        let (mut withheld, mut claimed, mut seen) = (Vec::new(), Vec::new(), HashSet::default());
        let texts =
            [&card.name].into_iter().chain(card.skills.iter().flat_map(|skill| [&skill.id, &skill.name]));
        for (place, text) in texts.filter(|text| !text.is_empty() && seen.insert(*text)).enumerate() {
            if mixes_scripts(text) {
                withheld.push((agent.name.clone(), mixed(text)));
                continue;
            }
            let key = key_of(text);
            let rank = Rank { from_card: true, beyond_ascii: !text.is_ascii(), agent: agent.index, place };
            self.by_skeleton.entry(key).or_default().insert(rank, Claim::new(agent, text));
            claimed.push((key, rank));
        }
        for key in claimed.iter().map(|(key, _)| key).collect::<HashSet<_>>() {
            let mut claims = self.by_skeleton.get_mut(key).into_iter().flat_map(BTreeMap::values_mut);
            let Some(owner) = claims.next() else { continue };
            for claim in claims.filter(|claim| !claim.reported) {
                let objection = owner.imitated_by(claim);
                claim.reported = objection.is_some();
                withheld.extend(objection.map(|objection| (claim.agent.clone(), objection)));
            }
        }
        self.claimed.insert(agent.index, claimed);
        withheld.truncate(MAX_REPORTS);
        withheld
    }

    /// Why `agent` may not show the name `text`.
    pub(super) fn objection(&self, agent: &Agent, text: &str) -> Option<String> {
        if mixes_scripts(text) {
            return Some(mixed(text));
        }
        self.by_skeleton.get(&key_of(text))?.values().next()?.imitated_by(&Claim::new(agent, text))
    }
}

impl Claim {
    fn new(agent: &Agent, text: &str) -> Self {
        Self {
            quoted: quoted(text),
            lower_case: blake3::hash(text.to_lowercase().as_bytes()),
            is_own: *agent.name == *text,
            agent: agent.name.clone(),
            reported: false,
        }
    }

    /// Many agents have a skill of the very same name, and each may use its own name in the policy.
    fn imitated_by(&self, other: &Self) -> Option<String> {
        let Self { quoted, agent, .. } = self;
        (!other.is_own && other.lower_case != self.lower_case).then(|| {
            format!("the name {} is withheld: it looks like {quoted} of agent {agent}", other.quoted)
        })
    }
}

fn key_of(text: &str) -> Hash {
    blake3::hash(skeleton(text).as_bytes())
}

fn mixed(text: &str) -> String {
    format!("the name {} is withheld: a word in it mixes scripts", quoted(text))
}

/// Escaped, so that a reader can see the difference.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.chars().take(QUOTED_CHARACTERS).flat_map(char::escape_default).collect::<String>())
}
