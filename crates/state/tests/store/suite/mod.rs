//! What both stores promise.

mod backup;
mod cards;
mod clock;
mod index;
mod limits;
mod shares;
mod webhooks;
