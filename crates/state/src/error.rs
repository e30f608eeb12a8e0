//! Why a store could not be opened or used.

use std::{fmt::Display, io, path::PathBuf};

/// The store could not do what was asked. The text is for the operator, not the caller.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the state store is unavailable: {0}")]
pub struct Unavailable(pub(crate) String);

impl Unavailable {
    pub(crate) fn because(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }

    pub(crate) fn damaged(what: impl Display) -> Self {
        Self(format!(
            "the database is damaged ({what}); move `database` out of the state folder and import a backup"
        ))
    }
}

impl From<io::Error> for Unavailable {
    fn from(error: io::Error) -> Self {
        Self::because(error)
    }
}

impl From<fjall::Error> for Unavailable {
    fn from(error: fjall::Error) -> Self {
        match error {
            fjall::Error::Io(error) | fjall::Error::Storage(fjall::LsmError::Io(error)) => error.into(),
            fjall::Error::Poisoned => Self::because("the database could not write to its disk"),
            fjall::Error::Locked => Self::because("the database is still open elsewhere"),
            damage => Self::damaged(damage),
        }
    }
}

impl From<postcard::Error> for Unavailable {
    fn from(error: postcard::Error) -> Self {
        Self(format!("a stored record is damaged ({error})"))
    }
}

/// Why a store could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// Another process has the folder.
    #[error("{} is in use by another a2a-gate process; stop it, or give this one its own state.dir", .0.display())]
    InUse(PathBuf),
    /// A later release wrote the store.
    #[error("the store has format version {0}, and this release reads version {known}", known = crate::FORMAT_VERSION)]
    Version(String),
    /// Redis is set up to drop keys when it runs short of memory.
    #[error("Redis may evict keys (maxmemory-policy is {0}); set maxmemory-policy to noeviction")]
    MayEvict(String),
    /// The folder or the server cannot be used.
    #[error("cannot open the state store at {place}: {cause}")]
    Unusable {
        /// The folder, or the server's address.
        place: String,
        /// What went wrong there.
        cause: String,
    },
}
