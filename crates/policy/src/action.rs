//! What a call asks to do, and the lists of such things in a policy.

use gate_protocol::Operation;

use crate::Agent;

/// What a call asks to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action<'a> {
    /// An operation of the protocol.
    Operation(Operation),
    /// One of the agent's `extension_methods`.
    Extension(&'a str),
}

impl<'a> Action<'a> {
    /// The operation of that name, or else the extension method.
    pub fn named(name: &'a str) -> Self {
        Operation::ALL
            .into_iter()
            .find(|known| known.as_str() == name)
            .map_or(Self::Extension(name), Self::Operation)
    }

    /// The name in policies.
    pub fn as_str(self) -> &'a str {
        match self {
            Self::Operation(operation) => operation.as_str(),
            Self::Extension(method) => method,
        }
    }

    /// Whether it is about tasks, as opposed to cards or an extension's own business.
    pub(crate) fn carries_tasks(self) -> bool {
        !matches!(self, Self::Extension(_) | Self::Operation(Operation::Card | Operation::ExtendedCard))
    }
}

impl From<Operation> for Action<'_> {
    fn from(operation: Operation) -> Self {
        Self::Operation(operation)
    }
}

impl Agent {
    /// Everything that can be asked of this agent.
    pub fn actions(&self) -> impl Iterator<Item = Action<'_>> {
        let extensions = self.extension_methods.iter().map(|method| Action::Extension(method));
        Operation::ALL.into_iter().map(Action::Operation).chain(extensions)
    }
}

/// A list of operations and extension methods.
#[derive(Debug, Default)]
pub(crate) struct Actions {
    pub(crate) all: bool,
    pub(crate) operations: Vec<Operation>,
    pub(crate) extensions: Vec<String>,
}

impl Actions {
    pub(crate) fn is_empty(&self) -> bool {
        !self.all && self.operations.is_empty() && self.extensions.is_empty()
    }

    /// Whether the list restricts `action`: here `all` takes in extension methods.
    pub(crate) fn covers(&self, action: Action<'_>) -> bool {
        self.all || self.grants(action)
    }

    /// Whether the list allows `action`: an extension method only by its own name.
    pub(crate) fn grants(&self, action: Action<'_>) -> bool {
        match action {
            Action::Operation(operation) => self.all || self.operations.contains(&operation),
            Action::Extension(method) => self.extensions.iter().any(|listed| listed == method),
        }
    }
}
