//! Compiles the conditions of a policy, and points at the part of one that is wrong.

use gate_protocol::Operation;

use super::defined::Defined;
use super::reader::{Reader, Report};
use super::yaml::Node;
use crate::condition::{Condition, Name};
use crate::decision::Applies;
use crate::diagnostic::near_match;
use crate::expression::{Comparison, Fault};
use crate::rules::Rule;
use crate::{Effect, JsonCondition};

/// A rule's `when`.
pub(super) fn of_rule(defined: &Defined, node: &Node) -> Option<Condition> {
    let (condition, comparisons) = compile(defined.reader, node, Condition::compile)?;
    comparisons.iter().for_each(|comparison| check_name(defined, node, comparison));
    Some(condition)
}

/// A condition that reads one JSON document, under the name `variable`.
pub(super) fn over_json(reader: &Reader, node: &Node, variable: &str) -> Option<JsonCondition> {
    compile(reader, node, |source| JsonCondition::compile(source, variable))
}

fn compile<T>(reader: &Reader, node: &Node, compile: impl FnOnce(&str) -> Result<T, Fault>) -> Option<T> {
    let report = |Fault { message, span }| Report::error(reader.within(node, span), message).to(reader);
    compile(node.text()?).map_err(report).ok()
}

/// Warns of a rule that asks a message of operations that have none, and so always refuses them.
pub(super) fn check_operations(reader: &Reader, node: &Node, rule: &Rule) {
    let Some(condition) = rule.when.as_ref().filter(|condition| condition.reads_message) else { return };
    for (effect, actions, verb) in
        [(Effect::Allow, &rule.allow, "never allows"), (Effect::Deny, &rule.deny, "always denies")]
    {
        let bare = Operation::ALL.into_iter().filter(|it| *it != Operation::Send && *it != Operation::Push);
        let names = bare.filter(|operation| actions.grants((*operation).into())).map(Operation::as_str);
        let is_refused = |name: &&str| {
            let applies = Applies::of(effect, condition.without_message(name));
            matches!((effect, applies), (Effect::Allow, Applies::No(_)) | (Effect::Deny, Applies::Yes(_)))
        };
        let refused: Vec<_> = names.filter(is_refused).collect();
        if !refused.is_empty() {
            Report::warning(node.at, format!("rule `{}` {verb} {}", rule.name, refused.join(", ")))
                .help("only a send has a message; give the other operations a rule of their own")
                .to(reader);
        }
    }
    if let Some(method) = rule.allow.extensions.iter().chain(&rule.deny.extensions).next() {
        Report::warning(node.at, format!("the condition cannot see what a call of `{method}` carries"))
            .help("`message` is empty for an extension method")
            .to(reader);
    }
}

/// Warns of a comparison that a misspelling has made always false.
fn check_name(defined: &Defined, node: &Node, Comparison { variable, text, span }: &Comparison<Name>) {
    let (kind, known): (_, Vec<&str>) = match variable {
        Name::Callers => ("caller", defined.callers.list.iter().map(|caller| caller.name).collect()),
        Name::Agent | Name::Via => {
            ("agent", defined.agent_names.list.iter().map(|agent| agent.name).collect())
        }
        Name::Operation => {
            let extensions = defined.agents.iter().flat_map(|agent| &agent.extension_methods);
            (
                "operation",
                extensions.map(String::as_str).chain(Operation::ALL.map(Operation::as_str)).collect(),
            )
        }
        _ => return,
    };
    if !known.contains(&text.as_str()) {
        let at = defined.reader.within(node, span.clone());
        let help = near_match(text, known).unwrap_or_else(|| "no call has this value".to_owned());
        Report::warning(at, format!("the policy has no {kind} `{text}`")).help(help).to(defined.reader);
    }
}
