//! Why a call is allowed or denied, and what else applies to it.

mod message;
mod terms;

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use gate_content::contract::Notes;
use gate_content::guard::Direction;
use gate_identity::{Proven, Token, TokenRules};
use gate_protocol::{Operation, Reason};
use serde::Serialize;
use serde_json::{Map, Value};

pub use self::message::SampleMessage;
use self::terms::{contracts, observing, on_tasks};
use crate::condition::{Question, Standing};
use crate::decision::effect_of;
use crate::diagnostic::{near_match, visible};
use crate::guards::{built_in_guards, guard_lines};
use crate::rates::rate_buckets;
use crate::suppose::{suppose, suppose_via};
use crate::{Action, Agent, Caller, Circumstances, Denial, Dependency, Issuer, Policy};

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

/// What else is known of the call. A condition that reads something that is left out leaves the answer open.
#[derive(Clone, Debug, Default)]
pub struct Details {
    /// The agents that it comes through, in order.
    pub via: Vec<String>,
    /// The message of a send.
    pub message: Option<SampleMessage>,
    /// When it is made.
    pub at: Option<SystemTime>,
    /// Where it comes from.
    pub client: Option<IpAddr>,
}

/// Reads the time of a sample call.
pub fn parse_time(text: &str) -> Result<SystemTime, String> {
    let time = text.parse::<jiff::Timestamp>().ok().and_then(|time| time.try_into().ok());
    time.ok_or_else(|| "expected a time with its offset, such as 2027-03-01T09:00:00Z".to_owned())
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
    /// The agents that the call comes through.
    pub via: Vec<String>,
    /// The agent.
    pub agent: String,
    /// The operation or extension method.
    pub operation: String,
    /// Whether it is allowed, whatever is not known of it.
    pub allowed: bool,
    /// The conditions that decide it, if what is known does not.
    pub depends_on: Vec<Dependency>,
    /// The rule that decides it, if one does.
    pub rule: Option<Arc<str>>,
    /// Why, in a sentence.
    pub reason: String,
    /// Every rule about these callers on this agent, and what it says of this operation.
    pub rules: Vec<String>,
    /// The rate limits that apply.
    pub limits: Vec<String>,
    /// The guards that apply, and what the built-in ones find in the message.
    pub guards: Vec<String>,
    /// The contracts that apply.
    pub contracts: Vec<String>,
    /// What else holds for an allowed call.
    #[serde(rename = "conditions")]
    pub terms: Vec<String>,
    /// How the message breaches a contract that is only observed.
    pub observed: Vec<String>,
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let who = if self.callers.is_empty() { "this token".to_owned() } else { self.callers.join(" + ") };
        let who = who + &through(self.via.iter().map(String::as_str));
        let (verdict, may, joint) = match (self.allowed, self.depends_on.is_empty()) {
            (true, _) => ("allow", "may", ", because"),
            (false, true) => ("deny", "may not", ", because"),
            (false, false) => ("depends", "may", ", but"),
        };
        writeln!(f, "{verdict}: {who} {may} {} on {}{joint} {}", self.operation, self.agent, self.reason)?;
        let lists = [
            ("rules", &self.rules),
            ("rate limits", &self.limits),
            ("guards", &self.guards),
            ("contracts", &self.contracts),
            ("also", &self.terms),
            ("observed", &self.observed),
        ];
        for (title, lines) in lists.into_iter().filter(|(_, lines)| !lines.is_empty()) {
            writeln!(f, "\n{title}:")?;
            lines.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        }
        Ok(())
    }
}

/// The names of the callers, in order.
pub fn caller_names(policy: &Policy) -> impl ExactSizeIterator<Item = &str> + Clone {
    policy.directory.groups.iter().map(|group| &*group.name)
}

/// Decides a direct call of which no more is known, and says why.
pub fn explain(policy: &Policy, who: &Who, agent: &str, operation: &str) -> Result<Explanation, UnknownName> {
    explain_call(policy, who, agent, operation, &Details::default())
}

/// Decides a call as live traffic is decided, and says why.
pub fn explain_call(
    policy: &Policy,
    who: &Who,
    agent: &str,
    operation: &str,
    details: &Details,
) -> Result<Explanation, UnknownName> {
    let find = |name: &str| {
        let known = policy.agents.iter().map(|agent| &*agent.name);
        policy.agent(name).cloned().ok_or_else(|| unknown("agent", name, known))
    };
    let agent = &find(agent)?;
    let via = details.via.iter().map(|name| find(name)).collect::<Result<Vec<_>, _>>()?;
    let action = agent.actions().find(|action| action.as_str() == operation);
    let action =
        action.ok_or_else(|| unknown("operation", operation, agent.actions().map(Action::as_str)))?;
    if details.message.is_some() && action != Operation::Send.into() {
        return Err(UnknownName(format!("`{operation}` has no message; only `send` has one")));
    }
    let mut explanation = Explanation {
        via: details.via.clone(),
        agent: agent.name.to_string(),
        operation: operation.to_owned(),
        ..Explanation::default()
    };
    match imagine(policy, who)?.and_then(|user| suppose_via(policy, user, &via)) {
        Ok(caller) => decide(policy, &caller, agent, action, details, &mut explanation),
        Err(reason) => explanation.reason = reason,
    }
    Ok(explanation)
}

/// The caller that `who` describes, or why there is none.
fn imagine(policy: &Policy, who: &Who) -> Result<Result<Caller, String>, UnknownName> {
    match who {
        Who::Callers(names) => {
            let group = |name: &String| {
                policy
                    .directory
                    .group(name)
                    .cloned()
                    .ok_or_else(|| unknown("caller", name, caller_names(policy)))
            };
            let groups = names.iter().map(group).collect::<Result<_, _>>()?;
            Ok(suppose(groups).ok_or_else(|| "no caller is named".to_owned()))
        }
        Who::Token { issuer, claims } => {
            let token = sample_token(sample_issuer(policy, issuer.as_deref(), claims)?, claims);
            Ok(token.and_then(|token| {
                let proven = Proven::new(Some(Arc::new(token)), None, None);
                crate::identify(policy, &proven, &http::HeaderMap::new(), UNIX_EPOCH)
                    .map_err(|refusal| refusal.cause.into_owned())
            }))
        }
    }
}

fn sample_issuer<'p>(
    policy: &'p Policy,
    name: Option<&str>,
    claims: &Map<String, Value>,
) -> Result<&'p Issuer, UnknownName> {
    let mut issuers = policy.issuers.iter();
    match (name, policy.issuers.as_slice()) {
        (Some(name), all) => issuers
            .find(|issuer| *issuer.rules.name == *name)
            .ok_or_else(|| unknown("issuer", name, all.iter().map(|issuer| &*issuer.rules.name))),
        (None, [only]) => Ok(only),
        (None, _) => issuers
            .find(|issuer| claims.get("iss").is_some_and(|iss| *iss == issuer.rules.issuer))
            .ok_or_else(|| UnknownName("the claims need the name of their issuer".to_owned())),
    }
}

fn decide(
    policy: &Policy,
    caller: &Caller,
    agent: &Agent,
    action: Action<'_>,
    details: &Details,
    explanation: &mut Explanation,
) {
    explanation.callers = caller.names().cloned().collect();
    for bucket in rate_buckets(policy, caller, Some(agent), Some(action)) {
        let (name, rate, burst, per) = (bucket.name, bucket.rate, bucket.burst, bucket.per.as_str());
        explanation
            .limits
            .push(format!("{name}: {rate} per {per}, burst {burst}{}", observing(bucket.observe)));
    }
    let circumstances =
        Circumstances { now: details.at, client: details.client, call: None, caller: Standing::Sample };
    let (request, mut notes) = (details.message.as_ref().map(SampleMessage::request), Notes::default());
    let mut guards = built_in_guards(policy, caller, agent, Direction::Request);
    let call = request.as_deref().map(|request| message::read(policy, agent, request)).transpose();
    let decision = call.map_err(|refusal| Denial { refusal, rule: None }).and_then(|call| {
        let with_call = Circumstances { call: call.as_ref(), ..circumstances };
        explanation.rules = Question::ask(caller, agent, action, with_call, policy.limits.json(), |it| {
            rule_lines(policy, it)
        });
        match call {
            Some(mut call) => {
                message::send(policy, (caller, agent), circumstances, &mut call, (&mut guards, &mut notes))
            }
            None => policy.authorize(caller, agent, action, circumstances),
        }
    });
    explanation.observed = notes.observed;
    if !matches!(action, Action::Operation(Operation::Card | Operation::ExtendedCard)) {
        explanation.guards = guard_lines(policy, caller, agent, &guards.counts);
    }
    match decision {
        Err(Denial { refusal, rule }) => {
            explanation.reason = match &rule {
                Some(rule) => refusal.cause.replace("a rule denies", &format!("rule `{rule}` denies")),
                None if refusal.reason == Reason::InputContract => {
                    format!("it breaches the input contract: {}", refusal.cause)
                }
                None if let (Reason::RequestGuard, Some(guard)) = (refusal.reason, &refusal.refused_by) => {
                    format!("guard `{guard}` {}", refusal.cause)
                }
                None => refusal.cause.into_owned(),
            };
            explanation.rule = rule;
        }
        Ok(permit) => {
            explanation.allowed = permit.depends_on.is_empty();
            explanation.reason = match Dependency::in_words(&permit.depends_on) {
                Some(words) => format!("that depends on a condition: it is allowed {words}"),
                None => format!("rule `{}` allows it and none denies it", permit.rule()),
            };
            explanation.rule = explanation.allowed.then(|| Arc::clone(permit.rule()));
            explanation.terms = permit.terms(action);
            explanation.depends_on = permit.depends_on;
            if action.carries_tasks() {
                explanation.contracts = contracts(agent, action);
                explanation.terms.extend(on_tasks(caller, agent));
            }
        }
    }
}

/// Every rule about any party on the agent, and what it says of the call.
fn rule_lines(policy: &Policy, question: &Question<'_, '_>) -> Vec<String> {
    let entries = policy.rules.matching(question.caller.party_indices(), Some(question.agent.index));
    let lines = entries.map(|entry| {
        let rule = &entry.item;
        let place = if *rule.name == rule.place { String::new() } else { format!(" ({})", rule.place) };
        format!("{}{place} {}", rule.name, terms::of_rule(rule, question, effect_of(entry, question)))
    });
    lines.collect()
}

/// " via a, b", or nothing for a direct call.
pub(crate) fn through<'a>(agents: impl Iterator<Item = &'a str>) -> String {
    agents.enumerate().map(|(at, name)| format!("{}{name}", if at == 0 { " via " } else { ", " })).collect()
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
