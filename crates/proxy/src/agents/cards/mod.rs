//! What agents say of themselves in their cards: verified, kept, and rewritten for each caller.

mod approved;
mod current;
mod directory;
mod known;
mod names;
mod trust;
mod view;

pub(super) use self::approved::ApprovedCards;
pub(super) use self::current::CurrentCard;
pub(super) use self::directory::Directory;
pub use self::known::{Endpoint, KnownCard};
pub(super) use self::trust::{CardVerifier, MAX_CARD_BYTES};
pub(super) use self::view::{CardView, SignedCard};
