//! Rules, and what they grant.

use std::sync::Arc;

use gate_protocol::{Operation, Reason, Refusal};

use crate::Dependency;
use crate::action::{Action, Actions};
use crate::condition::Condition;
use crate::scope::Selection;

/// Proof that the policy allows a call. Where several rules allow it, their grants add up.
#[derive(Clone, Debug)]
pub struct Permit {
    pub(crate) rule: Arc<str>,
    pub(crate) grant: Grant,
    pub(crate) observed: Option<Arc<str>>,
    /// Empty if the call is allowed whatever its unknown circumstances are.
    pub(crate) depends_on: Vec<Dependency>,
    pub(crate) widening: Option<Box<Widening>>,
    pub(crate) read_message: bool,
}

impl Permit {
    /// Authorizes the skill that a send declares.
    pub fn check_skill(&self, declared: Option<&str>) -> Result<(), Refusal> {
        let refuse = |cause| Err(Reason::Forbidden.because(cause).by(Arc::clone(&self.rule)));
        match (declared, self.show_skills()) {
            (None, _) if self.require_skill() => refuse("the message declares no skill"),
            (Some(skill), Some(shown)) if !shown.iter().any(|shown| shown == skill) => {
                refuse("the message declares a skill that this caller may not use")
            }
            _ => Ok(()),
        }
    }

    /// The rule that allows the call.
    pub fn rule(&self) -> &Arc<str> {
        &self.rule
    }

    /// Whether the call may name anyone's task.
    pub fn any_task(&self) -> bool {
        self.grant.any_task
    }

    /// The only skills that the caller may see, sorted, if it may not see all.
    pub fn show_skills(&self) -> Option<&[String]> {
        self.grant.show_skills.as_deref()
    }

    /// Whether a send must declare one of [`show_skills`](Self::show_skills).
    pub fn require_skill(&self) -> bool {
        self.grant.require_skill
    }

    /// The rule in `mode: observe` that would have denied the call.
    pub fn observed(&self) -> Option<&Arc<str>> {
        self.observed.as_ref()
    }

    /// Whether a condition read the message, so that a change to it needs a new permit.
    pub fn read_message(&self) -> bool {
        self.read_message
    }

    /// In words, what the grant means for `action`.
    pub(crate) fn terms(&self, action: Action<'_>) -> Vec<String> {
        let widest = self.grant.terms(action);
        let Some(Widening { sure, by }) = self.widening.as_deref() else { return widest };
        let mut terms = sure.terms(action);
        if let Some(conditions) = Dependency::in_words(by).filter(|_| terms != widest) {
            let widest =
                if widest.is_empty() { "has no limit on skills".to_owned() } else { widest.join(" and ") };
            terms.push(format!("{widest} {conditions}"));
        }
        terms
    }
}

/// The part of a grant that is certain, and the conditions on which the rest is given.
#[derive(Clone, Debug)]
pub(crate) struct Widening {
    pub(crate) sure: Grant,
    pub(crate) by: Vec<Dependency>,
}

#[derive(Debug)]
pub(crate) struct Rule {
    pub(crate) name: Arc<str>,
    /// `FILE:LINE`.
    pub(crate) place: String,
    pub(crate) allow: Actions,
    pub(crate) deny: Actions,
    /// The agents through which delegated calls may come. Without it, the rule allows only direct calls.
    pub(crate) via: Option<Selection>,
    pub(crate) when: Option<Condition>,
    pub(crate) observe: bool,
    pub(crate) grant: Grant,
}

/// What comes with an allowed call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Grant {
    pub(crate) any_task: bool,
    pub(crate) show_skills: Option<Arc<[String]>>,
    pub(crate) require_skill: bool,
}

impl Grant {
    fn terms(&self, action: Action<'_>) -> Vec<String> {
        let skills = self.show_skills.as_ref().map(|skills| skills.join(", "));
        let on_skills = match action {
            Action::Operation(Operation::Card | Operation::ExtendedCard) => {
                skills.map(|skills| format!("shows only the skills [{skills}]"))
            }
            Action::Operation(Operation::Send) if self.require_skill => {
                skills.map(|skills| format!("must declare a skill of [{skills}]"))
            }
            _ => None,
        };
        let any_task = (self.any_task && action.carries_tasks()).then(|| "may name anyone's task".to_owned());
        on_skills.into_iter().chain(any_task).collect()
    }

    pub(crate) fn plus(self, other: &Self) -> Self {
        let show_skills = self.show_skills.zip(other.show_skills.as_ref()).map(|(ours, theirs)| {
            let mut skills = [&*ours, &**theirs].concat();
            skills.sort();
            skills.dedup();
            skills.into()
        });
        Self {
            any_task: self.any_task || other.any_task,
            show_skills,
            require_skill: self.require_skill && other.require_skill,
        }
    }
}
