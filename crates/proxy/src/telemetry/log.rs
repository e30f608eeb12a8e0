//! The operator's log, on standard error. Standard output is kept for audit records.

use std::fmt::{Debug, Display};
use std::io::Write;

use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber, span};

/// Sends the gateway's `tracing` events to standard error.
pub fn start() {
    let _ = tracing::subscriber::set_global_default(Log);
}

struct Log;

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && metadata.target().starts_with("gate_") && *metadata.level() <= Level::INFO
    }

    fn event(&self, event: &Event<'_>) {
        let level = match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        };
        event.record(&mut |_: &Field, message: &dyn Debug| {
            // There is nowhere left to report a failure to write here.
            let _ = std::io::stderr().write_all(entry(level, &format_args!("{message:?}")).as_bytes());
        });
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

/// Further lines are indented, so that quoted text cannot pose as an entry of its own.
fn entry(level: &str, message: &dyn Display) -> String {
    let mut entry = level.to_owned();
    for c in message.to_string().trim_end().chars() {
        match c {
            '\n' => entry.push_str("\n    "),
            _ if super::line::is_unprintable(c) => entry.extend(c.escape_unicode()),
            _ => entry.push(c),
        }
    }
    entry.push('\n');
    entry
}

#[cfg(test)]
mod tests {
    #[test]
    fn quoted_text_cannot_forge_an_entry_or_steer_a_terminal() {
        let entry = super::entry("warning: ", &"café\nerror: forged\u{1b}[2J\u{202e}\n");
        assert_eq!(entry, "warning: café\n    error: forged\\u{1b}[2J\\u{202e}\n");
    }
}
