//! What both stores promise.

mod backup;
mod cards;
mod index;
mod limits;
mod webhooks;
