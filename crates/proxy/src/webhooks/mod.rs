//! The webhook relay. Agents notify the gateway, which checks, stores and delivers.

mod deliver;
mod dispatch;
mod intake;
mod registration;

pub(crate) use dispatch::start_delivering;
pub(crate) use intake::receive;
pub(crate) use registration::{Registration, check_config, id_of, relay_url, secret_in};

/// A checked notification. In the outbox it is a byte for its form, and then its JSON.
struct Notification<'a> {
    /// The agent sent it as `application/a2a+json`, which not every receiver takes for JSON.
    a2a_json: bool,
    json: &'a [u8],
}

impl<'a> Notification<'a> {
    fn store(&self) -> Vec<u8> {
        [&[u8::from(self.a2a_json)], self.json].concat()
    }

    fn load(stored: &'a [u8]) -> Option<Self> {
        match stored {
            [form @ (0 | 1), json @ ..] => Some(Self { a2a_json: *form == 1, json }),
            _ => None,
        }
    }
}
