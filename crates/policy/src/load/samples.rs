//! Reads the policy's own `tests`, and runs them through the code that decides live traffic.

use gate_protocol::Operation;
use serde_json::{Map, Value};

use super::defined::Defined;
use super::keys::{message, sample, test};
use super::reader::Report;
use super::schemas::read_document;
use super::yaml::Node;
use crate::explain::explain_call;
use crate::guards::guards_for_anyone;
use crate::scope::Selection;
use crate::{Action, Agent, Details, Explanation, Policy, SampleMessage, Who, parse_time};

/// A test whose names all exist.
pub(super) struct Test<'n> {
    section: &'n Node,
    agent: &'n Agent,
    sample: Sample,
}

enum Sample {
    Call { who: Who, actions: Vec<String>, details: Box<Details> },
    Artifact { name: Option<String>, part: String },
}

impl<'n> Test<'n> {
    pub(super) fn read(defined: &Defined<'n>, section: &'n Node) -> Option<Self> {
        let reader = defined.reader;
        let index = section.get(test::AGENT).and_then(|node| defined.agent_names.find(reader, node));
        let agent = index.and_then(|index| defined.agents.get(index));
        if let (Some((key, _)), None) = (section.entry(test::ISSUER), section.get(test::CLAIMS)) {
            reader.error(key, "`issuer` goes with `claims`");
        }
        let sample = match reader.one_of(section, &[test::CALLER, test::CLAIMS, test::ARTIFACT])? {
            (kind, artifact) if kind == test::ARTIFACT => {
                for key in [test::OPERATION, test::MESSAGE, test::AT, test::CLIENT, test::VIA] {
                    reader.choice(section, &[test::ARTIFACT, key]);
                }
                Sample::Artifact { name: artifact.string(sample::NAME), part: part(defined, artifact)? }
            }
            (kind, node) => {
                reader.one_of(section, &[test::OPERATION]);
                defined.actions(
                    section.list(test::OPERATION),
                    &index.map_or(Selection::All, |index| Selection::Only(vec![index])),
                );
                let who = if kind == test::CALLER {
                    callers(defined, node)
                } else {
                    claims(defined, section, node)?
                };
                Sample::Call {
                    who,
                    actions: section.strings(test::OPERATION),
                    details: Box::new(details(defined, section)),
                }
            }
        };
        Some(Self { section, agent: agent?, sample })
    }

    pub(super) fn run(&self, defined: &Defined, policy: &Policy) {
        let expected = self.section.says(test::EXPECT, "allow");
        let name = self
            .section
            .string(test::NAME)
            .map_or_else(|| "test".to_owned(), |name| format!("test `{name}`"));
        let expect = |what: &str, allowed: bool, why: &str| {
            if allowed != expected {
                let outcome = if allowed { "allowed" } else { "denied" };
                Report::error(self.section.at, format!("{name} failed: {what} is {outcome}"))
                    .help(why)
                    .to(defined.reader);
            }
        };
        match &self.sample {
            Sample::Call { who, actions, details } => {
                let all = Action::Extension("all");
                let listed = |action: Action| {
                    actions.iter().any(|name| {
                        name == action.as_str()
                            || (Action::named(name) == all && matches!(action, Action::Operation(_)))
                    })
                };
                for action in self.agent.actions().filter(|action| listed(*action)) {
                    let what = format!("`{}` on `{}`", action.as_str(), self.agent.name);
                    let message = details.message.clone().filter(|_| action == Operation::Send.into());
                    let details = Details { message, ..(**details).clone() };
                    match explain_call(policy, who, &self.agent.name, action.as_str(), &details) {
                        Ok(Explanation { ref depends_on, ref reason, .. }) if !depends_on.is_empty() => {
                            Report::error(self.section.at, format!("{name} cannot be decided: {what} may be allowed, but {reason}"))
                                .help("give the test what the condition reads: `message`, `at`, `client`, or `claims` in place of `caller`")
                                .to(defined.reader);
                        }
                        // As for an artifact, a test says what the contract means even before it is enforced.
                        Ok(Explanation { ref observed, .. }) if let Some(breach) = observed.first() => {
                            expect(&what, false, breach)
                        }
                        Ok(explanation) => expect(&what, explanation.allowed, &explanation.reason),
                        Err(error) => defined.reader.error(self.section, error),
                    }
                }
            }
            Sample::Artifact { name, part } => {
                let guards = guards_for_anyone(policy, self.agent);
                if let Some(artifact) = self
                    .section
                    .get(test::ARTIFACT)
                    .filter(|_| self.agent.contracts.artifacts.is_none() && guards.is_empty())
                {
                    return defined
                        .reader
                        .error(artifact, "the agent has no `artifacts` to test this against");
                }
                match gate_content::contract::validate_sample(
                    &self.agent.contracts,
                    (self.agent.unicode, guards),
                    policy.limits.content(),
                    name.as_deref(),
                    part,
                ) {
                    Ok(()) => expect(
                        "the artifact",
                        true,
                        "it meets every entry of `artifacts` that it matches, and no guard denies it",
                    ),
                    Err(refusal) => expect("the artifact", false, &refusal.cause),
                }
            }
        }
    }
}

fn details(defined: &Defined, section: &Node) -> Details {
    let reader = defined.reader;
    let sends = section.strings(test::OPERATION).iter().any(|name| name == "send" || name == "all");
    if let Some((key, _)) = section.entry(test::MESSAGE).filter(|_| !sends) {
        reader.error(key, "`message` goes with `operation: send`");
    }
    let via = section.list(test::VIA).iter().filter(|node| defined.agent_names.find(reader, node).is_some());
    Details {
        via: via.filter_map(Node::text).map(str::to_owned).collect(),
        message: section.get(test::MESSAGE).map(|node| SampleMessage {
            text: node.string(message::TEXT),
            data: node.get(message::DATA).map(Node::json),
            metadata: node.get(message::METADATA).map(Node::json),
        }),
        at: section.get(test::AT).and_then(|node| reader.ok(node, "invalid time", parse_time(node.text()?))),
        client: section
            .get(test::CLIENT)
            .and_then(|node| reader.scalar(node, "an IP address", |text| text.parse().ok())),
    }
}

fn callers(defined: &Defined, list: &Node) -> Who {
    let known = list.items().iter().filter(|node| defined.callers.find(defined.reader, node).is_some());
    Who::Callers(known.filter_map(Node::text).map(str::to_owned).collect())
}

fn claims(defined: &Defined, section: &Node, claims: &Node) -> Option<Who> {
    if let Some(node) = section.get(test::ISSUER) {
        defined.issuers.find(defined.reader, node)?;
    }
    Some(Who::Token {
        issuer: section.string(test::ISSUER),
        claims: claims.json().as_object().cloned().unwrap_or_default(),
    })
}

/// The sample's one part, as A2A 1.0 spells it.
fn part(defined: &Defined, artifact: &Node) -> Option<String> {
    let reader = defined.reader;
    let (field, content) =
        match reader.one_of(artifact, &[sample::DATA, sample::DATA_FILE, sample::TEXT, sample::URL])? {
            (key, node) if key == sample::DATA => ("data", node.json()),
            (key, node) if key == sample::DATA_FILE => {
                ("data", read_document(reader, node, &reader.path(node)?)?.json())
            }
            (key, node) => (key.name, node.text()?.into()),
        };
    let mut part = Map::from_iter([(field.to_owned(), content)]);
    part.extend(
        artifact.string(sample::MEDIA_TYPE).map(|declared| ("mediaType".to_owned(), declared.into())),
    );
    Some(Value::Object(part).to_string())
}
