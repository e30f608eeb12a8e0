//! The callers, agents and issuers of a policy, and the ways in which its other sections name them.

use std::sync::Arc;

use gate_protocol::Operation;

use super::keys::{rate_limit, rule};
use super::names::Definitions;
use super::reader::{Reader, Report};
use super::yaml::Node;
use crate::action::Actions;
use crate::scope::{ScopedEntry, Selection};
use crate::{Action, Agent};

/// What rules, rate limits and tests refer to.
pub(super) struct Defined<'a> {
    pub(super) reader: &'a Reader,
    pub(super) issuers: &'a Definitions<'a>,
    pub(super) callers: &'a Definitions<'a>,
    pub(super) agent_names: &'a Definitions<'a>,
    pub(super) agents: &'a [Arc<Agent>],
}

impl Defined<'_> {
    /// Those of its `callers` that a rate limit or guard exempts.
    pub(super) fn except(&self, section: &Node, callers: &Selection, kind: &str) -> Selection {
        let Some(list) = section.get(rate_limit::EXCEPT) else { return Selection::Only(Vec::new()) };
        let except = self.callers.select(self.reader, Some(list));
        if callers.indices(self.callers.list.len()).all(|caller| except.contains(caller)) {
            let warning = format!("this {kind} can never apply: `except` exempts all of its callers");
            Report::warning(section.at, warning).to(self.reader);
        }
        except
    }

    pub(super) fn check_names(&self, sections: &[&Node], kind: &'static str) {
        let named = sections.iter().filter_map(|section| {
            Some((section.get(rule::NAME).filter(|name| name.text().is_some())?, *section))
        });
        Definitions::new(self.reader, kind, named);
    }

    pub(super) fn entry<T>(&self, section: &Node, item: impl FnOnce(&Selection) -> T) -> ScopedEntry<T> {
        let agents = self.agent_names.select(self.reader, section.get(rule::AGENTS));
        ScopedEntry {
            callers: self.callers.select(self.reader, section.get(rule::CALLERS)),
            item: item(&agents),
            agents,
        }
    }

    /// Reads operations, and the extension methods of any of `agents`.
    pub(super) fn actions(&self, list: &[Node], agents: &Selection) -> Actions {
        let selected = agents.indices(self.agents.len()).filter_map(|index| self.agents.get(index));
        let extensions = selected.flat_map(|agent| &agent.extension_methods).map(String::as_str);
        let mut actions = Actions::default();
        for (node, name) in list.iter().filter_map(|node| Some((node, node.text()?))) {
            match Action::named(name) {
                Action::Operation(operation) => actions.operations.push(operation),
                Action::Extension("all") => actions.all = true,
                Action::Extension(_) if extensions.clone().any(|known| known == name) => {
                    actions.extensions.push(name.to_owned())
                }
                Action::Extension(_) => match operation_of_method(name) {
                    Some(operation) => Report::error(node.at, format!("unknown operation `{name}`"))
                        .help(format!(
                            "did you mean `{}`? It covers that method in every version",
                            operation.as_str()
                        ))
                        .to(self.reader),
                    None => {
                        let known = Operation::ALL.map(Operation::as_str).into_iter().chain(["all"]);
                        self.reader.unknown(node, "operation", known.chain(extensions.clone()));
                    }
                },
            }
        }
        actions
    }
}

fn operation_of_method(name: &str) -> Option<Operation> {
    use gate_protocol::{Method, Version};
    [Version::V1_0, Version::V0_3, Version::V0_1]
        .into_iter()
        .find_map(|version| Method::from_rpc_name(name, version))?
        .operation()
}
