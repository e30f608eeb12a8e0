//! The checks on all that an agent says. `checks` has them in order, and is the only place that makes a [`Checked`].
//!
//! A new check on tasks, messages and events goes into `validate_and_seal` there. Every path then has it:
//! `stream`, `list`, `notification`, `wait`, the events of `catch_up`, and a single answer in [`forward`](super::forward).
//! Errors have `process_error`, and cards, webhook configs and extensions' results have `checks/other.rs`.

mod catch_up;
mod checks;
mod error;
mod held_since;
mod index;
pub(super) mod list;
mod notification;
mod path;
mod pushed;
mod scan;
mod source;
mod stream;
mod stream_state;
mod wait;

pub(super) use catch_up::first_runs;
pub use checks::Checked;
pub(super) use checks::Replies;
pub use error::{CheckedError, ReplyError};
pub(super) use index::TaskIndex;
pub(crate) use notification::Inbox;
pub(super) use path::ReplyPath;
pub use stream::EventStream;
pub(crate) use stream::{Progress, StreamEnd};
pub(super) use stream_state::StreamState;
pub(super) use wait::Wait;
