//! Access decisions: nothing is allowed until a rule allows it, and deny wins.

use std::borrow::Cow;
use std::sync::Arc;

use gate_protocol::{Reason, Refusal};

use crate::chain::check_chain;
use crate::condition::{Question, Standing};
use crate::expression::Outcome;
use crate::rules::{Grant, Rule, Widening};
use crate::scope::ScopedEntry;
use crate::{Action, Agent, Caller, Circumstances, ConditionFailure, Dependency, Effect, Permit, Policy};

/// A call that the policy does not allow.
#[derive(Clone, Debug)]
pub struct Denial {
    /// The answer.
    pub refusal: Refusal,
    /// The rule that denies it, unless it is refused for want of a rule.
    pub rule: Option<Arc<str>>,
}

impl Denial {
    /// Says that the rules allowed the message as it came.
    #[must_use]
    pub fn of_changed_message(mut self) -> Self {
        self.refusal.cause =
            format!("once a guard or contract has changed the message, {}", self.refusal.cause).into();
        self
    }
}

/// Whether a rule that is about a call applies to it. A condition that fails counts against the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Applies {
    Yes(Option<ConditionFailure>),
    Perhaps,
    No(Option<ConditionFailure>),
}

impl Policy {
    /// Decides whether `caller` may do `action` on `agent`. Both must come from this policy.
    pub fn authorize(
        &self,
        caller: &Caller,
        agent: &Agent,
        action: Action<'_>,
        circumstances: Circumstances<'_>,
    ) -> Result<Permit, Denial> {
        let refuse = |refusal| Denial { refusal, rule: None };
        let current = self.agents.get(agent.index).is_some_and(|own| std::ptr::eq(&**own, agent));
        if !current || !caller.groups().all(|group| self.directory.has(group)) {
            return Err(refuse(Reason::Forbidden.because("the call was admitted under another policy")));
        }
        if let Action::Extension(method) = action
            && !agent.extension_methods.iter().any(|listed| listed == method)
        {
            return Err(refuse(Reason::Forbidden.because("the agent has no such extension method")));
        }
        let limits = self.limits.json();
        let permit = Question::ask(caller, agent, action, circumstances, limits, |question| {
            let decision = self.weigh(question);
            // Once the work is spent every condition fails, so that the order of the rules does not matter.
            if question.is_out_of_work() { self.weigh(question) } else { decision }
        })?;
        check_chain(self, caller, agent, action).map_err(refuse)?;
        Ok(permit)
    }

    /// Whether some such call could be allowed, at some time and with some message. This is for what a
    /// card offers, and for a stream or webhook that is judged again.
    pub fn could_allow(&self, caller: &Caller, agent: &Agent, action: Action<'_>) -> Result<Permit, Denial> {
        self.authorize(caller, agent, action, Circumstances::default())
    }

    /// Likewise, for a caller that stands for any member of its callers.
    pub(crate) fn could_allow_member(
        &self,
        caller: &Caller,
        agent: &Agent,
        action: Action<'_>,
    ) -> Option<Permit> {
        self.authorize(
            caller,
            agent,
            action,
            Circumstances { caller: Standing::Member, ..Circumstances::default() },
        )
        .ok()
    }

    /// The names of the claims that conditions read, perhaps with repeats.
    pub fn condition_claims(&self) -> impl Iterator<Item = &str> {
        let conditions = self.rules.entries.iter().filter_map(|entry| entry.item.when.as_ref());
        conditions.flat_map(|condition| condition.claims())
    }

    fn weigh(&self, question: &Question<'_, '_>) -> Result<Permit, Denial> {
        let (mut allowed, mut observed, mut unmet) = (None, None, None);
        let (mut open, mut read_message) = (Vec::new(), false);
        for entry in self.rules.matching(question.caller.party_indices(), Some(question.agent.index)) {
            let rule = &entry.item;
            let Some((effect, applies)) = effect_of(entry, question) else { continue };
            read_message |= rule.when.as_ref().is_some_and(|condition| condition.reads_message);
            match (effect, applies) {
                (Effect::Deny, Applies::Yes(_)) if rule.observe => observed = observed.or(Some(&rule.name)),
                (Effect::Deny, Applies::Yes(failure)) => return Err(denied_by(rule, failure)),
                (Effect::Allow, Applies::Yes(_)) => allowed = Some(add_grant(allowed, rule)),
                (_, Applies::Perhaps) if !rule.observe => open.push((effect, rule)),
                // A failure says more than a condition that is merely false.
                (Effect::Allow, Applies::No(failure)) if !matches!(unmet, Some((_, Some(_)))) => {
                    unmet = Some((rule, failure));
                }
                _ => {}
            }
        }
        let sure = allowed.as_ref().filter(|_| !open.is_empty()).map(|(_, grant)| grant.clone());
        let may_allow = open.iter().filter(|(effect, _)| *effect == Effect::Allow);
        let widest = may_allow.fold(allowed, |allowed, (_, rule)| Some(add_grant(allowed, rule)));
        let (rule, grant) = widest.ok_or_else(|| not_allowed(unmet))?;
        let conditions = open.into_iter().filter_map(|(effect, rule)| {
            Some(Dependency {
                rule: Arc::clone(&rule.name),
                effect,
                when: Arc::clone(&rule.when.as_ref()?.source),
            })
        });
        // Where a rule surely allows the call, the others that may do so can only widen its grant.
        let (by, depends_on) = conditions.partition(|open| sure.is_some() && open.effect == Effect::Allow);
        let widening = sure.filter(|sure| *sure != grant).map(|sure| Box::new(Widening { sure, by }));
        Ok(Permit {
            rule: Arc::clone(rule),
            grant,
            observed: observed.cloned(),
            depends_on,
            widening,
            read_message,
        })
    }
}

/// Adds a rule's grant to those so far, and gives the rule that the audit record is to name.
fn add_grant<'r>(allowed: Option<(&'r Arc<str>, Grant)>, rule: &'r Rule) -> (&'r Arc<str>, Grant) {
    match allowed {
        None => (&rule.name, rule.grant.clone()),
        // The record should name the rule that opens other people's tasks.
        Some((_, grant)) if rule.grant.any_task && !grant.any_task => (&rule.name, grant.plus(&rule.grant)),
        Some((name, grant)) => (name, grant.plus(&rule.grant)),
    }
}

/// What a rule does with a call, if it is about such calls. The rule has been found by the callers of any party.
pub(crate) fn effect_of(entry: &ScopedEntry<Rule>, question: &Question<'_, '_>) -> Option<(Effect, Applies)> {
    let (rule, caller, action) = (&entry.item, question.caller, question.action);
    let mut listed = caller.via().map(|agent| rule.via.as_ref().is_some_and(|via| via.contains(agent.index)));
    // One listed agent is enough to deny, or adding a hop would be a way round the rule.
    let effect = if rule.deny.covers(action) && (rule.via.is_none() || listed.clone().any(|listed| listed)) {
        Effect::Deny
    } else if rule.allow.grants(action)
        && rule.via.is_some() == caller.is_delegated()
        && listed.all(|listed| listed)
        && (!caller.is_delegated() || caller.indices().any(|own| entry.callers.contains(own)))
    {
        Effect::Allow
    } else {
        return None;
    };
    let outcome = rule
        .when
        .as_ref()
        .map_or(Outcome::Known(true), |condition| condition.evaluate(question, rule.observe));
    Some((effect, Applies::of(effect, outcome)))
}

impl Applies {
    pub(crate) fn of(effect: Effect, outcome: Outcome) -> Self {
        match (effect, outcome) {
            (_, Outcome::Known(true)) | (Effect::Deny, Outcome::Open { may_be_false: false, .. }) => {
                Self::Yes(None)
            }
            (_, Outcome::Known(false)) | (Effect::Allow, Outcome::Open { may_be_true: false, .. }) => {
                Self::No(None)
            }
            (_, Outcome::Open { .. }) => Self::Perhaps,
            (Effect::Allow, Outcome::Failed(failure)) => Self::No(Some(failure)),
            (Effect::Deny, Outcome::Failed(failure)) => Self::Yes(Some(failure)),
        }
    }
}

fn denied_by(rule: &Rule, failure: Option<ConditionFailure>) -> Denial {
    let cause = failure.map_or(Cow::Borrowed("a rule denies it"), |failure| {
        format!("rule `{}` denies it, since its condition fails: {failure}", rule.name).into()
    });
    Denial {
        refusal: Reason::Forbidden.because(cause).by(Arc::clone(&rule.name)),
        rule: Some(Arc::clone(&rule.name)),
    }
}

/// `unmet` is a rule that would have allowed the call but for its condition.
fn not_allowed(unmet: Option<(&Rule, Option<ConditionFailure>)>) -> Denial {
    let refusal = match unmet {
        None => Reason::Forbidden.because("no rule allows it"),
        Some((rule, failure)) => {
            let how = failure.map_or_else(|| "is false".to_owned(), |failure| format!("fails: {failure}"));
            let cause = format!("no rule allows it, and the condition of rule `{}` {how}", rule.name);
            Reason::Forbidden.because(cause).by(Arc::clone(&rule.name))
        }
    };
    Denial { refusal, rule: None }
}
