//! What a caller sees of a reply besides its artifacts.

/// Which parts of a reply, besides its artifacts, a caller sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Exposure {
    /// The status message of a running or completed task.
    pub progress: bool,
    /// The agent's messages in the history.
    pub history: bool,
    /// The agent's metadata, artifact descriptions and unknown fields.
    pub metadata: bool,
}

impl Exposure {
    /// Everything is shown.
    pub const ALL: Self = Self { progress: true, history: true, metadata: true };
    /// Nothing is shown.
    pub const NONE: Self = Self { progress: false, history: false, metadata: false };

    /// The parts that are set, by their names in policies.
    pub fn names(self) -> Vec<&'static str> {
        let parts = [(self.progress, "progress"), (self.history, "history"), (self.metadata, "metadata")];
        parts.into_iter().filter_map(|(set, name)| set.then_some(name)).collect()
    }

    /// What is left once the parts that are set in `hidden` are taken away.
    #[must_use]
    pub fn without(self, hidden: Self) -> Self {
        Self {
            progress: self.progress && !hidden.progress,
            history: self.history && !hidden.history,
            metadata: self.metadata && !hidden.metadata,
        }
    }
}
