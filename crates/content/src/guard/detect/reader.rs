//! Reads a text, whole or in pieces, with the filter and the machine in turn.

use std::{fmt, mem};

use gate_sanitize::Flow;
use serde::{Deserialize, Serialize};

use super::Find;
use super::before::Before;
use super::filter::Filter;
use super::finds::Finds;
use super::hosts::AllowedHost;
use super::judge::{Judge, Scope};
use super::machine::{Listener, Machine, Scratch, Thread};
use super::markup::MARKS_LOST;
use super::memo::Memo;
use super::program::Program;

/// Only the end of a key can name its value.
const MAX_KEY: usize = 64;
/// The room for text that a run keeps between pieces.
const SPARE_TEXT: usize = 64;

/// How far a run of text has been read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The fingerprint of the program that read it.
    program: u64,
    machine: Machine,
    finds: Finds,
    /// The end of the text so far, as far back as it is unread or may be checked.
    text: String,
    /// The offset at which that ends.
    end: usize,
}

impl Progress {
    /// Whether a new one would find all that this one would in what follows.
    pub fn is_idle(&self) -> bool {
        self.text.is_empty() && self.machine.threads.is_empty()
    }

    /// The memory that it takes on the heap.
    pub fn heap_size(&self) -> usize {
        self.text.capacity() + self.machine.threads.capacity() * size_of::<Thread>() + self.finds.heap_size()
    }

    /// Starts at offset `at`, or has another program read again what is kept.
    fn restart(&mut self, program: &Program, at: usize) {
        if at != self.end || at < self.text.len() {
            (self.text, self.finds) = (String::new(), Finds::starting_at(at));
        }
        self.finds.forget_waiting();
        self.machine = Machine { at: at - self.text.len(), ..Machine::default() };
        self.program = program.fingerprint;
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Progress").field("end", &self.end).finish_non_exhaustive()
    }
}

/// What one thread of the gateway keeps for one program.
#[derive(Default)]
pub(super) struct Cache {
    filter: Filter,
    memo: Memo,
    scratch: Scratch,
    key: String,
}

pub(super) struct Reader<'d, 'c> {
    pub(super) program: &'d Program,
    pub(super) hosts: &'d [AllowedHost],
    pub(super) cache: &'c mut Cache,
    pub(super) scope: Scope,
}

impl<'d> Reader<'d, '_> {
    pub(super) fn read_whole(mut self, text: &str, key: Option<&str>) -> Vec<Find<'d>> {
        let mut machine = key.map(|key| self.after_key(key)).unwrap_or_default();
        let (mut waiting, mut finds) = (Finds::default(), Vec::new());
        let mut judge = Judge::new(self.program, self.hosts, self.scope, text, 0, &mut waiting);
        self.advance(&mut machine, Flow::End, &mut judge);
        waiting.give(text.len(), self.program, &mut finds);
        finds
    }

    pub(super) fn read(
        mut self,
        progress: &mut Progress,
        piece: &str,
        at: usize,
        flow: Flow,
        finds: &mut Vec<Find<'d>>,
    ) -> usize {
        if progress.program != self.program.fingerprint || progress.end != at {
            progress.restart(self.program, at);
        }
        let (origin, end) = (at.saturating_sub(progress.text.len()), at + piece.len());
        let is_joined = !progress.text.is_empty();
        if is_joined {
            progress.text.push_str(piece);
        }
        let text = if is_joined { &progress.text } else { piece };
        let mut judge = Judge::new(self.program, self.hosts, self.scope, text, origin, &mut progress.finds);
        let machine = &mut progress.machine;
        self.advance(machine, flow, &mut judge);
        if flow == Flow::Pause {
            self.cut_off(machine, &mut judge);
        }
        let kept = text.floor_char_boundary(machine.undecided().unwrap_or(machine.at).saturating_sub(origin));
        let decided =
            progress.finds.give(if flow == Flow::More { origin + kept } else { end }, self.program, finds);
        if flow == Flow::End {
            *progress = Progress::default();
            return decided;
        }
        if is_joined {
            progress.text.drain(..kept);
            progress.text.shrink_to(SPARE_TEXT.max(2 * progress.text.len()));
        } else {
            progress.text.push_str(piece.get(kept..).unwrap_or_default());
        }
        progress.end = end;
        decided
    }

    /// Reads to the end of the judge's text. If more follows, a short end may be left unread.
    fn advance(&mut self, machine: &mut Machine, flow: Flow, judge: &mut Judge<'_>) {
        let Cache { filter, memo, scratch, .. } = self.cache;
        let (bytes, origin) = (judge.text.as_bytes(), judge.origin);
        let (mut until, mut shape) = (0, None);
        while let Some(rest @ &[byte, ..]) = bytes.get(machine.at.saturating_sub(origin)..) {
            if machine.drop_long(self.program, judge) {
                shape = None;
            } else if !judge.takes_starts() {
                if machine.threads.is_empty() {
                    return;
                }
                machine.step(Some(byte), self.program, scratch, judge);
            } else if machine.at < until || machine.undecided().is_some() {
                shape = Some(memo.step(machine, shape, byte, self.program, scratch, judge));
            } else {
                let Some(stop) = filter.skip(machine, rest, flow, self.program, scratch) else { return };
                (until, shape) = (stop, None);
            }
            if mem::take(&mut judge.has_lost_marks) {
                let mut after = Machine::default();
                after.step(Some(MARKS_LOST), self.program, scratch, judge);
                machine.threads.append(&mut after.threads);
                shape = None;
            }
        }
        if flow == Flow::End {
            machine.step(None, self.program, scratch, judge);
        }
    }

    /// Counts what would be a find if the text ended here, and what is well on the way to being one.
    fn cut_off(&mut self, machine: &Machine, judge: &mut Judge<'_>) {
        machine.clone().step(None, self.program, &mut self.cache.scratch, judge);
        for value in machine.threads.iter().filter_map(|thread| thread.value).filter(|it| it.end.is_none()) {
            let (rule, text) = (self.program.rules.get(value.rule), judge.text(value.start..machine.at));
            if rule.zip(text).is_some_and(|(rule, text)| (rule.is_begun)(text)) {
                judge.found(value.rule, value.start..machine.at);
            }
        }
    }

    /// A machine at the start of a text, in the contexts that the key would give it in JSON.
    pub(super) fn after_key(&mut self, key: &str) -> Machine {
        let mut text = mem::take(&mut self.cache.key);
        text.clear();
        text.push_str(
            key.get(key.ceil_char_boundary(key.len().saturating_sub(MAX_KEY))..).unwrap_or_default(),
        );
        text.push_str("\": ");
        let (mut machine, finds) = (Machine::default(), &mut Finds::default());
        let mut judge = Judge::new(self.program, self.hosts, Scope::All, &text, 0, finds);
        self.advance(&mut machine, Flow::Pause, &mut judge);
        self.cache.key = text;
        machine.threads.retain(|thread| thread.value.is_none());
        Machine { at: 0, before: Before::Start, threads: machine.threads }
    }
}
