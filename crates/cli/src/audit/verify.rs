//! `audit verify`: reads every file once, and judges each run of the gateway that it finds there.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;

use gate_identity::KeySet;
use gate_proxy::telemetry::hash_chain::{Link, RunId, last_record};
use serde_json::{Map, Value};

use super::lines;
use super::run::Run;
use super::segment::{Fault, Found, LogLine, Segment};
use crate::Failure;
use crate::check::counted;

const ALTERED: u8 = 1;
const UNCHECKED: u8 = 2;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The log's files, in any order, plain or in gzip. `-` is the standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A file with the gateway's public keys, as /.well-known/jwks.json gives them. Repeat it for older keys
    #[arg(long, required = true, value_name = "JWKS")]
    keys: Vec<PathBuf>,
    /// The files are an excerpt, so a run may begin at any record
    #[arg(long)]
    partial: bool,
}

pub(super) fn run(options: &Options, out: &mut impl Write) -> ExitCode {
    // A failure to read must not pass for a finding.
    let code = verify(options, out).unwrap_or_else(|failure| {
        eprintln!("error: {failure}");
        UNCHECKED
    });
    ExitCode::from(code)
}

fn verify(options: &Options, out: &mut impl Write) -> Result<u8, Failure> {
    let keys: Vec<_> = options.keys.iter().map(|path| read_keys(path)).collect::<Result<_, _>>()?;
    let mut log = Log::default();
    options.files.iter().try_for_each(|path| log.read(path, &keys))?;
    let (code, report) = log.conclude(options.partial);
    // The verdict stands even if a reader such as `head` leaves early.
    match writeln!(out, "{}", report.join("\n")) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(code),
    }
}

fn read_keys(path: &Path) -> Result<KeySet, Failure> {
    let json = std::fs::read(path).map_err(|error| lines::unreadable(path, &error))?;
    KeySet::parse(&json).map_err(|error| {
        format!(
            "{}: {error}; --keys takes what the gateway serves at /.well-known/jwks.json",
            lines::name(path)
        )
        .into()
    })
}

/// What the files hold.
#[derive(Default)]
struct Log {
    segments: BTreeMap<RunId, Vec<Segment>>,
    /// For each file with records that are in no chain, the first of them and their number.
    unlinked: Vec<(LogLine, usize)>,
    /// Lines that are other programs' output.
    foreign: usize,
}

impl Log {
    fn read(&mut self, path: &Path, keys: &[KeySet]) -> Result<(), Failure> {
        let file: Rc<str> = lines::name(path).into();
        let mut segments = BTreeMap::<RunId, Segment>::new();
        let (mut unlinked, mut latest_unlinked) = (None, None);
        lines::each(path, lines::open(path)?, |line, text| {
            let place = LogLine { file: Rc::clone(&file), line };
            let (before, record) = last_record(text);
            let link = Link::read(record);
            if may_pass_for_a_record(if link.is_some() { before } else { text }) {
                unlinked.get_or_insert((place.clone(), 0)).1 += 1;
                latest_unlinked = Some(place.clone());
            } else if link.is_none() && !text.is_empty() {
                self.foreign += 1;
            }
            let Some(link) = link else { return };
            let found = Found { link, place, text: record.to_vec() };
            match segments.entry(link.run) {
                Entry::Vacant(first) => drop(first.insert(Segment::new(found))),
                Entry::Occupied(segment) => segment.into_mut().add(found, latest_unlinked.as_ref(), keys),
            }
        })?;
        self.unlinked.extend(unlinked);
        for mut segment in segments.into_values() {
            segment.check_signatures(keys);
            self.segments.entry(segment.run()).or_default().push(segment);
        }
        Ok(())
    }

    /// The exit code, and the lines of the report.
    fn conclude(self, partial: bool) -> (u8, Vec<String>) {
        let runs: BTreeMap<_, _> = self.segments.into_iter().map(|(id, all)| (id, Run::new(all))).collect();
        let has = |id, seq| runs.get(&id).is_some_and(|run| run.end() >= seq);
        let first_fault = |run: &Run| run.fault_at_start(has).filter(|_| !partial).or_else(|| run.fault());
        let mut faults = Vec::from_iter(runs.iter().filter_map(|(id, run)| Some((first_fault(run)?, id))));
        if !faults.is_empty() {
            faults.sort_by(|(a, _), (b, _)| a.place.cmp(&b.place));
            let lines = faults
                .iter()
                .map(|(Fault { place, message, .. }, id)| format!("{place}: in run {id}, {message}"));
            return (ALTERED, lines.chain(["failed: the log was altered".to_owned()]).collect());
        }

        let by_time = BTreeSet::from_iter(runs.values().filter_map(Run::summary));
        let mut report = Vec::from_iter(by_time.into_iter().map(|(_, line)| line));
        if self.foreign > 0 {
            report.push(format!("skipped {} of other output", counted(self.foreign, "line")));
        }
        let mut uncovered = Vec::from_iter(runs.values().flat_map(Run::uncovered));
        uncovered.extend(self.unlinked.iter().map(|(first, count)| {
            format!(
                "{first}: {} in no chain, from this line on: torn, added, or from an earlier release",
                counted(*count, "record")
            )
        }));
        if !partial {
            uncovered.extend(gaps(&runs));
        }
        let total = runs.values().map(Run::len).fold(0, u64::saturating_add);
        let (code, verdict) = match (uncovered.is_empty(), total) {
            (true, 0) => (UNCHECKED, "incomplete: the files hold no audit record".to_owned()),
            (true, _) => (
                0,
                format!("ok: {total} records in {}, all intact and signed for", counted(runs.len(), "run")),
            ),
            (false, _) => (
                UNCHECKED,
                "incomplete: nothing shows a change, but some records are missing or not signed for"
                    .to_owned(),
            ),
        };
        (code, report.into_iter().chain(uncovered).chain([verdict]).collect())
    }
}

/// A line for each run before which a file is missing.
fn gaps(runs: &BTreeMap<RunId, Run>) -> Vec<String> {
    let endings = BTreeSet::from_iter(runs.values().filter_map(Run::ending));
    let Some((any_end, _)) = endings.first() else { return Vec::new() };
    let cut_end = endings.iter().find(|(_, went_on)| *went_on).map(|(time, _)| time.as_str());
    runs.values().filter_map(|run| run.gap_before(any_end, cut_end)).collect()
}

/// Whether a reader of the log could take `text` for a record or a piece of one. The gateway's own log on
/// standard error may be mixed in, as text or as JSON, and has no member `event`.
fn may_pass_for_a_record(text: &[u8]) -> bool {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii_start();
    if text.is_empty() {
        return false;
    }
    match serde_json::from_slice::<Map<String, Value>>(text) {
        Ok(object) => ["event", "request_id", "decision"].iter().any(|key| object.contains_key(*key)),
        Err(_) => text.starts_with(b"{") || memchr::memmem::find(text, b"\"event\"").is_some(),
    }
}
