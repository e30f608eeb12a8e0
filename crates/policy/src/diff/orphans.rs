//! Changes after which sealed ids stop working.

use crate::directory::Group;
use crate::{Owner, Ownership, Policy};

/// A seal binds a key, an agent's name and an owner. Changing any of them orphans it.
pub(super) fn between(old: &Policy, new: &Policy) -> Vec<String> {
    let mut causes = Vec::new();
    for source in old.seal_sources.iter().filter(|source| !new.seal_sources.contains(source)) {
        causes.push(format!("`secret_key` no longer has {source}"));
    }
    for agent in &old.agents {
        let name = &agent.name;
        match new.agent(name) {
            None if agent.ownership == Ownership::Gateway => {
                causes.push(format!("agent {name} is removed or renamed"))
            }
            Some(next) if next.ownership != agent.ownership => {
                causes.push(format!("agent {name} changes `ownership`"))
            }
            Some(next) if (agent.owner, next.owner) == (Owner::Caller, Owner::Principal) => {
                causes.push(format!("agent {name} drops `owner: caller`"));
            }
            _ => {}
        }
    }
    for rules in old.issuers.iter().map(|issuer| &issuer.rules) {
        match new.issuers.iter().find(|next| next.rules.issuer == rules.issuer) {
            None => causes.push(format!("issuer {} is removed or changes its `issuer`", rules.name)),
            Some(next) if next.rules.subject_claim != rules.subject_claim => {
                causes.push(format!("issuer {} changes `subject_claim`", rules.name))
            }
            Some(_) => {}
        }
    }
    let any_shared = old.agents.iter().any(|agent| agent.owner == Owner::Caller);
    let named_by = |group: &Group| (group.jwt.is_some(), group.jwt.is_none() && !group.keys.is_empty());
    for group in &old.directory.groups {
        let name = &group.name;
        let owns_by_name = named_by(group).1 || group.owner == Owner::Caller || any_shared;
        match new.directory.group(name) {
            None if owns_by_name => causes.push(format!("caller {name} is removed or renamed")),
            Some(next) if named_by(next) != named_by(group) => {
                causes.push(format!("caller {name} changes its kind of credential"))
            }
            Some(next) if next.on_behalf_of != group.on_behalf_of => {
                causes.push(format!("caller {name} changes `on_behalf_of`"))
            }
            Some(next) if (group.owner, next.owner) == (Owner::Caller, Owner::Principal) => {
                causes.push(format!("caller {name} drops `owner: caller`"));
            }
            _ => {}
        }
    }
    causes
        .into_iter()
        .map(|cause| format!("{cause}, which orphans the task and context ids sealed for it"))
        .collect()
}
