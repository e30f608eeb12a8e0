//! Why a call is allowed or denied, and what else applies to it.

use std::fmt;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use gate_content::contract::Contract;
use gate_identity::{Proven, Token, TokenRules};
use gate_protocol::Operation;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::diagnostic::{near_match, visible};
use crate::{Action, Agent, Caller, Exposure, Issuer, Ownership, Policy};

/// Whose call to explain.
#[derive(Clone, Debug)]
pub enum Who {
    /// A principal that is in exactly these callers.
    Callers(Vec<String>),
    /// The holder of a token with these claims. Missing `iss`, `aud`, `exp` and subject are filled in.
    Token {
        /// The name of its issuer, unless `iss` tells or the policy has only one.
        issuer: Option<String>,
        /// Its claims.
        claims: Map<String, Value>,
    },
}

/// A question that names something that the policy does not have.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnknownName(String);

fn unknown<'k>(kind: &str, name: &str, known: impl IntoIterator<Item = &'k str>) -> UnknownName {
    let hint = near_match(name, known).map(|hint| format!("; {hint}")).unwrap_or_default();
    UnknownName(format!("unknown {kind} `{}`{hint}", visible(name)))
}

/// A decision with its reasons.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Explanation {
    /// The callers that the principal is in.
    pub callers: Vec<Arc<str>>,
    /// The agent.
    pub agent: String,
    /// The operation or extension method.
    pub operation: String,
    /// The decision.
    pub allowed: bool,
    /// The rule that decides it, if one does.
    pub rule: Option<Arc<str>>,
    /// Why, in a sentence.
    pub reason: String,
    /// Every rule about these callers on this agent, and what it says of this operation.
    pub rules: Vec<String>,
    /// The rate limits that apply.
    pub limits: Vec<String>,
    /// The contracts that apply.
    pub contracts: Vec<String>,
    /// What else holds for an allowed call.
    pub conditions: Vec<String>,
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let who = if self.callers.is_empty() { "this token".to_owned() } else { self.callers.join(" + ") };
        let (verdict, may) = if self.allowed { ("allow", "may") } else { ("deny", "may not") };
        writeln!(f, "{verdict}: {who} {may} {} on {}, because {}", self.operation, self.agent, self.reason)?;
        let lists = [
            ("rules", &self.rules),
            ("rate limits", &self.limits),
            ("contracts", &self.contracts),
            ("conditions", &self.conditions),
        ];
        for (title, lines) in lists.into_iter().filter(|(_, lines)| !lines.is_empty()) {
            writeln!(f, "\n{title}:")?;
            lines.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        }
        Ok(())
    }
}

impl Policy {
    /// The names of the callers, in order.
    pub fn caller_names(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.directory.groups.iter().map(|group| &*group.name)
    }

    /// Decides a call as live traffic is decided, and says why.
    pub fn explain(&self, who: &Who, agent: &str, operation: &str) -> Result<Explanation, UnknownName> {
        let agent = self
            .agent(agent)
            .ok_or_else(|| unknown("agent", agent, self.agents.iter().map(|agent| &*agent.name)))?;
        let action = agent.actions().find(|action| action.as_str() == operation);
        let action =
            action.ok_or_else(|| unknown("operation", operation, agent.actions().map(Action::as_str)))?;
        let mut explanation = Explanation {
            agent: agent.name.to_string(),
            operation: operation.to_owned(),
            ..Explanation::default()
        };
        match self.imagine(who)? {
            Ok(caller) => self.decide(&caller, agent, action, &mut explanation),
            Err(reason) => explanation.reason = reason,
        }
        Ok(explanation)
    }

    /// The caller that `who` describes, or why there is none.
    fn imagine(&self, who: &Who) -> Result<Result<Caller, String>, UnknownName> {
        match who {
            Who::Callers(names) => {
                let group = |name: &String| {
                    self.directory
                        .group(name)
                        .cloned()
                        .ok_or_else(|| unknown("caller", name, self.caller_names()))
                };
                let groups = names.iter().map(group).collect::<Result<_, _>>()?;
                Ok(self.suppose(groups).ok_or_else(|| "no caller is named".to_owned()))
            }
            Who::Token { issuer, claims } => {
                let token = sample_token(self.sample_issuer(issuer.as_deref(), claims)?, claims);
                Ok(token.and_then(|token| {
                    let proven = Proven::new(Some(Arc::new(token)), None, None);
                    self.identify(&proven, &http::HeaderMap::new(), UNIX_EPOCH)
                        .map_err(|refusal| refusal.cause.into_owned())
                }))
            }
        }
    }

    fn sample_issuer(&self, name: Option<&str>, claims: &Map<String, Value>) -> Result<&Issuer, UnknownName> {
        let mut issuers = self.issuers.iter();
        match (name, self.issuers.as_slice()) {
            (Some(name), all) => issuers
                .find(|issuer| *issuer.rules.name == *name)
                .ok_or_else(|| unknown("issuer", name, all.iter().map(|issuer| &*issuer.rules.name))),
            (None, [only]) => Ok(only),
            (None, _) => issuers
                .find(|issuer| claims.get("iss").is_some_and(|iss| *iss == issuer.rules.issuer))
                .ok_or_else(|| UnknownName("the claims need the name of their issuer".to_owned())),
        }
    }

    fn decide(&self, caller: &Caller, agent: &Agent, action: Action<'_>, explanation: &mut Explanation) {
        explanation.callers = caller.names().cloned().collect();
        for rule in self.rules.matching(caller.indices(), Some(agent.index)).map(|entry| &entry.item) {
            let effect = match (rule.deny.covers(action), rule.allow.grants(action)) {
                (true, _) if rule.observe => "would deny it, but only observes",
                (true, _) => "denies it",
                (false, true) => "allows it",
                (false, false) => "says nothing of it",
            };
            let place = if *rule.name == rule.place { String::new() } else { format!(" ({})", rule.place) };
            explanation.rules.push(format!("{}{place} {effect}", rule.name));
        }
        for bucket in self.buckets(caller, Some(agent), Some(action)) {
            let (name, rate, burst, per) = (bucket.name, bucket.rate, bucket.burst, bucket.per.as_str());
            explanation
                .limits
                .push(format!("{name}: {rate} per {per}, burst {burst}{}", observing(bucket.observe)));
        }
        match self.authorize(caller, agent, action) {
            Err(denial) => {
                explanation.reason = denial
                    .rule
                    .as_ref()
                    .map_or(denial.refusal.cause.into_owned(), |rule| format!("rule `{rule}` denies it"));
                explanation.rule = denial.rule;
            }
            Ok(permit) => {
                explanation.allowed = true;
                explanation.reason = format!("rule `{}` allows it and none denies it", permit.rule());
                explanation.rule = Some(Arc::clone(permit.rule()));
                explanation.conditions = permit.terms(action);
                if action.carries_tasks() {
                    explanation.contracts = contracts(agent, action);
                    explanation.conditions.extend(task_conditions(caller, agent));
                }
            }
        }
    }
}

fn sample_token(issuer: &Issuer, claims: &Map<String, Value>) -> Result<Token, String> {
    let rules = TokenRules { require_binding: false, ..issuer.rules.clone() };
    let mut claims = claims.clone();
    fill_in(&mut claims, &rules.audience_claim, rules.audiences.clone().into());
    fill_in(&mut claims, &rules.subject_claim, "sample".into());
    fill_in(&mut claims, "exp", u32::MAX.into());
    claims.shift_remove("nbf");
    Token::vouched_for(claims, &Arc::new(rules), UNIX_EPOCH).map_err(|error| error.to_string())
}

/// Adds a claim, unless the sample has it or a claim that it may be nested in.
fn fill_in(claims: &mut Map<String, Value>, path: &str, value: Value) {
    let mut parents = path.match_indices('.').filter_map(|(dot, _)| path.get(..dot));
    if !parents.any(|parent| claims.contains_key(parent)) {
        claims.entry(path).or_insert(value);
    }
}

fn contracts(agent: &Agent, action: Action<'_>) -> Vec<String> {
    let sent = [("input", &agent.contracts.input), ("follow_up", &agent.contracts.follow_up)];
    let sent = sent.into_iter().filter(|_| action == Operation::Send.into());
    let mut lines: Vec<_> = sent
        .filter_map(|(key, contract)| Some(format!("{key}: {}", describe_input(contract.as_ref()?))))
        .collect();
    if action == Operation::Send.into() {
        lines.push(local_links(agent).to_owned());
    }
    if let Some(artifacts) = &agent.contracts.artifacts {
        for entry in &artifacts.entries {
            let name = entry
                .name
                .as_ref()
                .map_or_else(|| "any artifact".to_owned(), |name| format!("artifact {name}"));
            lines.push(format!(
                "{name}{}: {}",
                if entry.required { " (required)" } else { "" },
                describe(&entry.contract)
            ));
        }
        lines.push(format!(
            "other artifacts {}",
            if artifacts.drop_unmatched { "are dropped" } else { "fail the reply" }
        ));
    }
    lines
}

fn local_links(agent: &Agent) -> &'static str {
    match (agent.contracts.local_links, agent.contracts.on_loopback) {
        (true, _) => "local_links: links to `file:`, loopback and link-local hosts pass",
        (false, true) => "local_links: links to `file:` and link-local hosts are refused",
        (false, false) => "local_links: links to `file:`, loopback and link-local hosts are refused",
    }
}

fn describe_input(contract: &Contract) -> String {
    let described = describe(contract);
    if contract.schema.is_none() || contract.observe {
        return described;
    }
    let keep: Vec<_> = contract.keep.iter().map(ToString::to_string).collect();
    format!("{described}; drops metadata and unknown members, but for `keep`: [{}]", keep.join(", "))
}

fn describe(contract: &Contract) -> String {
    let hosts: Vec<_> = contract.file_hosts.0.iter().map(ToString::to_string).collect();
    let terms = [
        contract.schema.as_ref().map(|schema| format!("schema {}", schema.path.display())),
        Some(contract.media_types.0.join(", ")).filter(|types| !types.is_empty()),
        contract.max_size.map(|size| format!("at most {size} bytes")),
        (!hosts.is_empty()).then(|| format!("links to {}", hosts.join(", "))),
    ];
    terms.into_iter().flatten().collect::<Vec<_>>().join("; ") + observing(contract.observe)
}

fn task_conditions(caller: &Caller, agent: &Agent) -> Vec<String> {
    let shared = caller.owners(agent).next().and_then(|owner| owner.strip_prefix("caller:"));
    let mut lines = vec![match (agent.ownership, shared) {
        (Ownership::Agent, _) => "the agent itself keeps callers' tasks apart".to_owned(),
        (Ownership::Gateway, Some(name)) => format!("its tasks are shared by all of {name}"),
        (Ownership::Gateway, None) => "its tasks are its own".to_owned(),
    }];
    let withheld = Exposure::ALL.without(caller.exposure(agent)).names();
    lines.extend((!withheld.is_empty()).then(|| format!("replies leave out {}", withheld.join(", "))));
    lines
}

fn observing(observe: bool) -> &'static str {
    if observe { " (only observed)" } else { "" }
}
