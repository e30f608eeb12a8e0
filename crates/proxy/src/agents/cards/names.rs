//! Finds names of agents and skills that could be taken for other names.
//!
//! Of two look-alikes one stays, or else an impostor could hide its victim. A name from the policy
//! beats one from a card, and ASCII beats other text; after that, the first agent and skill win.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use gate_policy::Agent;
use gate_protocol::card::Card;
use gate_sanitize::names::{mixes_scripts, skeleton};

/// Enough of a name to recognise it in a report.
const QUOTED_CHARACTERS: usize = 64;
/// Names are compared by their start only. One may be compared with thousands of others.
const MAX_COMPARED_BYTES: usize = 256;
/// One card must not flood the audit log.
const MAX_REPORTS: usize = 64;

/// The names in use, by what they look like.
#[derive(Default)]
pub(super) struct Names {
    by_skeleton: HashMap<String, BTreeMap<Rank, Claim>>,
    /// The keys in `by_skeleton` of each card's names, by the agent's index.
    claimed: HashMap<usize, Vec<(String, Rank)>>,
}

/// Of names that look alike, the one with the lowest rank is shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    from_card: bool,
    beyond_ascii: bool,
    agent: usize,
    place: usize,
}

/// One agent's use of one name.
struct Claim {
    text: String,
    agent: Arc<str>,
    reported: bool,
}

impl Names {
    pub(super) fn of_agents(agents: &[Arc<Agent>]) -> Self {
        let mut names = Self::default();
        for agent in agents {
            let rank = Rank { from_card: false, beyond_ascii: false, agent: agent.index, place: 0 };
            let claim = Claim { text: agent.name.to_string(), agent: agent.name.clone(), reported: true };
            names.by_skeleton.entry(skeleton(&agent.name)).or_default().insert(rank, claim);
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
            let text = compared(text);
            let key = skeleton(text);
            let rank = Rank { from_card: true, beyond_ascii: !text.is_ascii(), agent: agent.index, place };
            let claim = Claim { text: text.to_owned(), agent: agent.name.clone(), reported: false };
            self.by_skeleton.entry(key.clone()).or_default().insert(rank, claim);
            claimed.push((key, rank));
        }
        for key in claimed.iter().map(|(key, _)| key).collect::<HashSet<_>>() {
            let mut claims = self.by_skeleton.get_mut(key).into_iter().flat_map(BTreeMap::values_mut);
            let Some(owner) = claims.next() else { continue };
            for claim in claims.filter(|claim| !claim.reported) {
                let objection = owner.imitated_by(&claim.agent, &claim.text);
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
        let text = compared(text);
        self.by_skeleton.get(&skeleton(text))?.values().next()?.imitated_by(&agent.name, text)
    }
}

impl Claim {
    /// Many agents have a skill of the very same name, and each may use its own name in the policy.
    fn imitated_by(&self, agent: &str, text: &str) -> Option<String> {
        let innocent = text == agent || self.text.to_lowercase() == text.to_lowercase();
        (!innocent).then(|| {
            format!(
                "the name {} is withheld: it looks like {} of agent {}",
                quoted(text),
                quoted(&self.text),
                self.agent
            )
        })
    }
}

fn compared(text: &str) -> &str {
    text.split_at(text.floor_char_boundary(MAX_COMPARED_BYTES)).0
}

fn mixed(text: &str) -> String {
    format!("the name {} is withheld: a word in it mixes scripts", quoted(text))
}

/// Escaped, so that a reader can see the difference.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.chars().take(QUOTED_CHARACTERS).flat_map(char::escape_default).collect::<String>())
}
