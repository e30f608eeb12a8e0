//! A guard, as a policy states it.

use std::sync::Arc;

use gate_content::guard::{Direction, Guard, GuardAction};

use crate::Scanner;
use crate::scope::Selection;

/// One entry of `guards`.
#[derive(Debug)]
pub struct GuardEntry {
    /// What it looks for, and what it does with a find.
    pub guard: Arc<Guard>,
    /// The only direction that it reads, if it does not read both.
    pub direction: Option<Direction>,
    /// The outside service that it asks, after every built-in guard has read the text.
    pub scanner: Option<Arc<Scanner>>,
    pub(crate) except: Selection,
}

impl GuardEntry {
    /// What it does, in words.
    pub(crate) fn describe(&self) -> String {
        let Guard { name, action, observe, kinds, .. } = &*self.guard;
        let verb = match action {
            _ if *observe => "only records",
            GuardAction::Mask => "masks",
            GuardAction::Deny => "denies",
        };
        let place = match self.direction {
            Some(Direction::Request) => "requests",
            Some(Direction::Reply) => "replies",
            None => "requests and replies",
        };
        match kinds.as_slice() {
            [] => format!(
                "{name}: a scanner judges {place}{}",
                if *observe { ", and is only observed" } else { "" }
            ),
            kinds => format!("{name}: {verb} {} in {place}", kinds.join(", ")),
        }
    }
}
