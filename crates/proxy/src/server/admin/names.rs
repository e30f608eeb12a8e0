//! The policy's names, and which of them a typed filter means.

use gate_policy::Policy;
use gate_sanitize::names::search_form;

/// The names of the `callers`, `agents` or `operations`, in order.
pub(super) fn all<'p>(policy: &'p Policy, kind: &str) -> Option<Vec<&'p str>> {
    let mut names: Vec<_> = match kind {
        "callers" => gate_policy::caller_names(policy).collect(),
        "agents" => policy.agents.iter().map(|agent| &*agent.name).collect(),
        "operations" => {
            policy.agents.iter().flat_map(|agent| agent.actions().map(|it| it.as_str())).collect()
        }
        _ => return None,
    };
    names.sort_unstable();
    names.dedup();
    Some(names)
}

pub(super) enum NameFilter<'t> {
    Exactly(&'t str),
    /// Words in their search form.
    Containing(String),
}

impl<'t> NameFilter<'t> {
    /// A whole name means only itself, so that `agent-1` can be asked about without `agent-10`.
    pub(super) fn among(typed: &'t str, names: &[&str]) -> Self {
        if names.contains(&typed) { Self::Exactly(typed) } else { Self::containing(typed) }
    }

    pub(super) fn containing(typed: &str) -> Self {
        Self::Containing(search_form(typed))
    }

    pub(super) fn passes(&self, name: &str) -> bool {
        match self {
            Self::Exactly(typed) => name == *typed,
            Self::Containing(words) if words.is_empty() => true,
            Self::Containing(words) => {
                let name = search_form(name);
                words.split_whitespace().all(|word| name.contains(word))
            }
        }
    }
}
