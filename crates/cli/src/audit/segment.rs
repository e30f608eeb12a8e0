//! The lines that one run wrote to one file, checked as they are read.

use std::fmt;
use std::rc::Rc;

use gate_identity::{CredentialError, KeySet};
use gate_policy::visible;
use gate_proxy::telemetry::hash_chain::{Checkpoint, FORMAT, Link, RunId, is_event};
use serde_json::Value;

/// A good checkpoint vouches for those before it, so of this many only the last needs its signature checked.
const MAX_UNCHECKED: usize = 256;
/// The members by which a reader knows a record.
const IDENTITY: [&str; 3] = ["time", "event", "request_id"];

/// A line of a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LogLine {
    pub(super) file: Rc<str>,
    pub(super) line: u64,
}

impl fmt::Display for LogLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// A record, and where it was found.
#[derive(Clone)]
pub(super) struct Found {
    pub(super) link: Link,
    pub(super) place: LogLine,
    pub(super) text: Vec<u8>,
}

impl Found {
    /// The link that the run's next record must have.
    pub(super) fn next(&self) -> Link {
        self.link.next(&self.text)
    }

    /// A fault that is seen at this record.
    pub(super) fn fault(&self, seq: u64, what: impl fmt::Display) -> Fault {
        Fault {
            seq,
            place: self.place.clone(),
            message: format!("{what}\n  this line: {}", self.facts(&IDENTITY)),
        }
    }

    /// The values of these members, fit to print.
    pub(super) fn facts(&self, members: &[&str]) -> String {
        let record: Value = serde_json::from_slice(&self.text).unwrap_or_default();
        let facts = members.iter().filter_map(|key| record.get(key)?.as_str());
        format!("{:.200}", visible(&Vec::from_iter(facts).join(" ")))
    }

    /// This record is not the one whose hash `next` holds.
    pub(super) fn changed(&self, next: &Found) -> Fault {
        let (seq, holder) = (self.link.seq, &next.place);
        self.fault(seq, format!("record {seq} was changed: its hash is not the one at {holder}"))
    }

    /// The records from `first` on should have come before this one.
    pub(super) fn after_gap(&self, first: u64, advice: &str) -> Fault {
        self.fault(
            first,
            format!("{} removed before this line{advice}", records_were(first, self.link.seq - 1)),
        )
    }
}

/// A sign that the log was altered.
#[derive(Clone)]
pub(super) struct Fault {
    /// The first record that it concerns.
    pub(super) seq: u64,
    pub(super) place: LogLine,
    pub(super) message: String,
}

pub(super) struct Segment {
    pub(super) first: Found,
    pub(super) last: Found,
    /// The number of the last checkpoint whose signature is good.
    pub(super) signed: Option<u64>,
    /// Why the checkpoints after that could not be checked, if there are any.
    pub(super) doubt: Option<&'static str>,
    /// The records that checkpoints name as the first of a file.
    pub(super) file_starts: Vec<u64>,
    /// Whether it has the record of the run's stop.
    pub(super) stopped: bool,
    /// The first fault. Nothing after it is checked.
    pub(super) fault: Option<Fault>,
    /// A record that was not in its place, and may yet turn up.
    missing: Option<u64>,
    unchecked: Vec<(Found, Checkpoint)>,
}

impl Segment {
    pub(super) fn new(first: Found) -> Self {
        let mut segment = Self {
            last: first.clone(),
            first,
            signed: None,
            doubt: None,
            file_starts: Vec::new(),
            stopped: false,
            fault: None,
            missing: None,
            unchecked: Vec::new(),
        };
        segment.note_checkpoint();
        segment
    }

    pub(super) fn run(&self) -> RunId {
        self.first.link.run
    }

    /// Takes the run's next line in this file. `unlinked` is the file's latest record that is in no chain.
    pub(super) fn add(&mut self, found: Found, unlinked: Option<&LogLine>, keys: &[KeySet]) {
        if self.fault.is_some() {
            return self.add_after_fault(found);
        }
        if found.link == self.last.next() {
            self.last = found;
            self.note_checkpoint();
            if self.unchecked.len() >= MAX_UNCHECKED {
                self.check_signatures(keys);
            }
        } else if !self.is_second_copy(&found) {
            self.check_signatures(keys);
            if self.fault.is_none() {
                self.fault = Some(self.misfit(&found, unlinked));
            }
            self.add_after_fault(found);
        }
    }

    /// Finds the last good checkpoint of those that wait, and reports the first bad one after it.
    pub(super) fn check_signatures(&mut self, keys: &[KeySet]) {
        let (mut bad, mut doubt) = (None, None);
        for (found, checkpoint) in std::mem::take(&mut self.unchecked).into_iter().rev() {
            let mut verdicts = keys.iter().map(|keys| checkpoint.verify(keys));
            match verdicts.find(|verdict| *verdict != Err(CredentialError::UnknownKey)) {
                _ if checkpoint.format > FORMAT => doubt = Some("is of a later release"),
                None => doubt = Some("is signed by a key that is not in --keys"),
                Some(Err(_)) => bad = Some(found),
                Some(Ok(())) => {
                    (self.signed, self.doubt) = (Some(found.link.seq), None);
                    break;
                }
            }
        }
        self.doubt = self.doubt.or(doubt);
        if let Some(found) = bad {
            let (from, to) = (self.first_unsigned(), found.link.seq);
            let what =
                format!("this checkpoint's signature is wrong, so records {from} to {to} are not as signed");
            self.fault = Some(found.fault(from, what));
        }
    }

    pub(super) fn first_unsigned(&self) -> u64 {
        self.signed.map_or(self.first.link.seq, |signed| signed.saturating_add(1))
    }

    fn note_checkpoint(&mut self) {
        self.stopped |= is_event(&self.last.text, "stopped");
        if let Some(checkpoint) = Checkpoint::read(&self.last.text) {
            self.file_starts.extend(checkpoint.file_starts);
            self.unchecked.push((self.last.clone(), checkpoint));
        }
    }

    /// A rotation's checkpoint is in both files, which may since have been joined.
    fn is_second_copy(&self, found: &Found) -> bool {
        found.text == self.last.text && self.file_starts.last() == Some(&found.link.seq)
    }

    /// Says why `found` does not come after the last record.
    fn misfit(&mut self, found: &Found, unlinked: Option<&LogLine>) -> Fault {
        let (due, seq) = (self.last.next(), found.link.seq);
        if seq == due.seq {
            self.last.changed(found)
        } else if found.link.prev == due.prev {
            found.fault(due.seq, format!("record {} was changed: it now has the number {seq}", due.seq))
        } else if seq < due.seq {
            found
                .fault(seq, format!("record {seq} is repeated or out of order, after record {}", due.seq - 1))
        } else if let Some(place) = unlinked.filter(|place| **place > self.last.place) {
            let message = format!("record {} was changed or removed: this line is in no chain", due.seq);
            Fault { seq: due.seq, place: place.clone(), message }
        } else {
            self.missing = Some(due.seq);
            found.after_gap(due.seq, "")
        }
    }

    /// Keeps track of the records that are there, so that the one fault is not reported as others.
    fn add_after_fault(&mut self, found: Found) {
        let seq = found.link.seq;
        if let (Some(fault), Some(_)) = (&mut self.fault, self.missing.take_if(|due| *due == seq)) {
            let (place, facts) = (&found.place, found.facts(&IDENTITY));
            fault.message = format!(
                "record {seq} was reordered: it belongs here, and is at {place}\n  that line: {facts}"
            );
        }
        self.file_starts.extend(Checkpoint::read(&found.text).and_then(|checkpoint| checkpoint.file_starts));
        if seq < self.first.link.seq {
            self.first = found;
        } else if seq > self.last.link.seq {
            self.last = found;
        }
    }
}

/// "record 3 was", or "records 3 to 5 were".
pub(super) fn records_were(first: u64, last: u64) -> String {
    if first == last { format!("record {first} was") } else { format!("records {first} to {last} were") }
}
