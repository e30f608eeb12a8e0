//! A checked notification as the outbox stores it: a byte for its content type, and then its JSON.

pub(crate) struct Notification<'a> {
    /// The agent sent it as `application/a2a+json`, which not every receiver takes for JSON.
    pub(crate) a2a_json: bool,
    pub(crate) json: &'a [u8],
}

impl<'a> Notification<'a> {
    pub(crate) fn store(&self) -> Vec<u8> {
        [&[u8::from(self.a2a_json)], self.json].concat()
    }

    pub(super) fn load(stored: &'a [u8]) -> Option<Self> {
        match stored {
            [kind @ (0 | 1), json @ ..] => Some(Self { a2a_json: *kind == 1, json }),
            _ => None,
        }
    }
}
