//! The places that webhooks may point to.

use gate_content::Origin;
use url::Url;

/// The origins to which notifications may go.
#[derive(Clone, Debug, Default)]
pub struct Origins(pub Vec<Origin>);

/// Proof that a webhook's URL is on the allow list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WebhookTarget {
    /// Whether it may resolve to a private, loopback or link-local address.
    pub private: bool,
}

impl Origins {
    /// Whether nothing is listed.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How `url` may be reached, if it is listed.
    pub fn find(&self, url: &Url) -> Option<WebhookTarget> {
        let private = self.0.iter().filter(|origin| origin.covers(url)).map(Origin::is_private).max()?;
        Some(WebhookTarget { private })
    }
}
