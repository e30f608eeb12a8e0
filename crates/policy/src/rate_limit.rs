//! A rate limit, as a policy states it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::action::Actions;
use crate::scope::Selection;

/// So many calls in so much time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    /// The number of calls, above zero.
    pub count: u32,
    /// The time, above zero.
    pub period: Duration,
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.period.as_millis() {
            1000 => write!(f, "{}/s", self.count),
            60_000 => write!(f, "{}/min", self.count),
            3_600_000 => write!(f, "{}/hour", self.count),
            86_400_000 => write!(f, "{}/day", self.count),
            _ => write!(f, "{}/{}", self.count, humantime::format_duration(self.period)),
        }
    }
}

/// Who shares a bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Per {
    /// Each principal has its own.
    Principal,
    /// The principals of one caller share one.
    Caller,
    /// All who call one agent share one.
    Agent,
}

impl Per {
    /// The name in policies.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Principal => "principal",
            Self::Caller => "caller",
            Self::Agent => "agent",
        }
    }
}

#[derive(Debug)]
pub(crate) struct RateLimit {
    pub(crate) name: Arc<str>,
    /// A digest of what identifies the entry, whatever its place in the file.
    pub(crate) identity: u128,
    pub(crate) except: Selection,
    pub(crate) actions: Actions,
    pub(crate) rate: Rate,
    pub(crate) burst: u32,
    pub(crate) per: Per,
    pub(crate) observe: bool,
}
