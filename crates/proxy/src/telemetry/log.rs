//! The operator's log: a `tracing` subscriber that writes to standard error.
//!
//! A thread of its own does the writing, so a blocked terminal or pipe stalls no call. Entries that
//! do not fit its queue are dropped, and the log says how many. Standard output is for audit records.

use std::fmt::{Debug, Write as _};
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::{Condvar, Mutex};
use serde_json::json;
pub use tracing::Level;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Metadata, Subscriber, span};

use super::line::is_unprintable;

/// Room for thousands of ordinary entries.
const MAX_QUEUE_BYTES: usize = 1 << 20;
/// Room for the many diagnostics of a failed reload.
const MAX_MESSAGE_BYTES: usize = 64 << 10;
/// How long a reader that has stopped may hold up a flush.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// How entries are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    /// `TIME LEVEL: MESSAGE`, with any further lines indented.
    Text,
    /// One object on each line, with `time`, `level` and `message`.
    Json,
}

/// Sends this process's events of `level` and above to standard error. Call [`flush`] before exit.
pub fn start(format: LogFormat, level: Level) -> io::Result<()> {
    tracing::subscriber::set_global_default(Log::new(format, level, io::stderr())?).map_err(io::Error::other)
}

/// Blocks until the entries made so far are written, or for a second at most.
pub fn flush() {
    tracing::dispatcher::get_default(|current| current.downcast_ref::<Log>().map(|log| log.queue.flush()));
}

struct Log {
    format: LogFormat,
    level: Level,
    queue: Arc<Queue>,
}

impl Log {
    fn new(format: LogFormat, level: Level, mut out: impl Write + Send + 'static) -> io::Result<Self> {
        let queue = Arc::<Queue>::default();
        let waiting = Arc::clone(&queue);
        std::thread::Builder::new().name("log".into()).spawn(move || {
            loop {
                let (mut text, dropped) = waiting.take();
                if dropped > 0 {
                    let notice = format!("the log fell behind, and {dropped} entries were dropped");
                    text += &format.entry(Timestamp::now(), Level::WARN, &notice);
                }
                // There is nowhere left to report a failure to write here.
                let _ = out.write_all(text.as_bytes());
            }
        })?;
        Ok(Self { format, level, queue })
    }
}

impl Subscriber for Log {
    /// Libraries' events stay out: they could quote a caller's headers or come once for each call.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let is_ours = ["gate_", "a2a_gate"].iter().any(|prefix| metadata.target().starts_with(prefix));
        is_ours && metadata.is_event() && *metadata.level() <= self.level
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level.into())
    }

    fn event(&self, event: &Event<'_>) {
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(message, " {name}={value:?}"),
            };
        });
        self.queue.push(&self.format.entry(Timestamp::now(), *event.metadata().level(), &message));
    }

    // No span is ever enabled.
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

impl LogFormat {
    fn entry(self, time: Timestamp, level: Level, message: &str) -> String {
        let level = match level {
            Level::ERROR => "error",
            Level::WARN => "warning",
            Level::INFO => "info",
            _ => "debug",
        };
        let (time, message) = (format!("{time:.3}"), printable(message.trim_end()));
        match self {
            // The indent keeps quoted text from posing as an entry of its own.
            Self::Text => format!("{time} {level}: {}\n", message.replace('\n', "\n    ")),
            Self::Json => format!("{}\n", json!({ "time": time, "level": level, "message": message })),
        }
    }
}

/// `message`, cut to size, with the characters spelt out that could steer a terminal or hide.
fn printable(message: &str) -> String {
    let mut text = String::new();
    for c in message.chars() {
        if text.len() >= MAX_MESSAGE_BYTES {
            return text + "…";
        } else if c != '\n' && is_unprintable(c) {
            text.extend(c.escape_unicode());
        } else {
            text.push(c);
        }
    }
    text
}

/// Entries on their way to the writing thread. Its lock is never held during a write.
#[derive(Default)]
struct Queue {
    backlog: Mutex<Backlog>,
    changed: Condvar,
}

#[derive(Default)]
struct Backlog {
    text: String,
    dropped: u64,
    /// Whether the thread is still writing what it took last.
    writing: bool,
}

impl Queue {
    fn push(&self, entry: &str) {
        let mut backlog = self.backlog.lock();
        if backlog.text.len() < MAX_QUEUE_BYTES {
            backlog.text += entry;
        } else {
            backlog.dropped += 1;
        }
        self.changed.notify_all();
    }

    /// Waits for entries, and gives them with the number that were dropped after them.
    fn take(&self) -> (String, u64) {
        let mut backlog = self.backlog.lock();
        backlog.writing = false;
        self.changed.notify_all();
        self.changed.wait_while(&mut backlog, |backlog| backlog.text.is_empty());
        let taken = std::mem::replace(&mut *backlog, Backlog { writing: true, ..Backlog::default() });
        (taken.text, taken.dropped)
    }

    fn flush(&self) {
        let is_behind = |backlog: &mut Backlog| backlog.writing || !backlog.text.is_empty();
        self.changed.wait_while_for(&mut self.backlog.lock(), is_behind, FLUSH_TIMEOUT);
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use tracing::subscriber::with_default;

    use super::*;

    /// Runs `events` while nothing reads the log, and then gives its lines without their times.
    fn logged(level: Level, events: impl FnOnce()) -> impl Iterator<Item = String> {
        let (reader, writer) = io::pipe().unwrap();
        with_default(Log::new(LogFormat::Text, level, writer).unwrap(), events);
        BufReader::new(reader).lines().map(|line| line.unwrap().split_once(' ').unwrap().1.to_owned())
    }

    #[test]
    fn quoted_text_cannot_forge_an_entry_or_steer_a_terminal() {
        let quoted = "café\nerror: \"forged\u{1b}[2J\u{202e}\n";
        assert_eq!(
            LogFormat::Text.entry(Timestamp::UNIX_EPOCH, Level::WARN, quoted),
            "1970-01-01T00:00:00.000Z warning: café\n    error: \"forged\\u{1b}[2J\\u{202e}\n"
        );
        assert_eq!(
            LogFormat::Json.entry(Timestamp::UNIX_EPOCH, Level::WARN, quoted).trim_end(),
            r#"{"time":"1970-01-01T00:00:00.000Z","level":"warning","message":"café\nerror: \"forged\\u{1b}[2J\\u{202e}"}"#
        );
        assert_eq!(printable(&"a".repeat(1 << 20)), "a".repeat(MAX_MESSAGE_BYTES) + "…");
    }

    #[test]
    fn lower_levels_and_libraries_stay_out() {
        let mut lines = logged(Level::WARN, || {
            tracing::info!("routine");
            tracing::error!(target: "h2::proto", "a library's");
            tracing::warn!(tries = 2, "ours");
        });
        assert_eq!(lines.next().unwrap(), "warning: ours tries=2");
    }

    #[test]
    fn a_reader_that_has_stopped_blocks_nobody_and_hears_what_it_missed() {
        let (entries, filler) = (3 * MAX_QUEUE_BYTES / 1000, "a".repeat(1000));
        let mut lines = logged(Level::INFO, || (0..entries).for_each(|_| tracing::info!("{filler}")));
        let (mut written, mut dropped) = (0, 0);
        while written + dropped < entries {
            match lines.next().unwrap().strip_prefix("warning: the log fell behind, and ") {
                Some(rest) => dropped += rest.split_once(' ').unwrap().0.parse::<usize>().unwrap(),
                None => written += 1,
            }
        }
        assert!(dropped > 0 && written + dropped == entries);
    }
}
