//! Follows every match that is still possible, a byte at a time.
//!
//! Matches that reach the same state have the same future, so only the earliest goes on. That bounds the work for a byte.

use std::mem;
use std::ops::Range;

use regex_automata::nfa::thompson::State;
use serde::{Deserialize, Serialize};

use super::before::Before;
use super::program::{Mark, Program, read_byte};
use super::rule::{Check, SHORTEST_LIMIT};

/// The matches that are possible at one position of a text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Machine {
    pub(super) at: usize,
    pub(super) before: Before,
    /// Those that have a value come first, by its start.
    pub(super) threads: Vec<Thread>,
}

/// One possible match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Thread {
    pub(super) state: u32,
    /// `None` while it is in the context before its value.
    pub(super) value: Option<Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Value {
    pub(super) rule: usize,
    pub(super) start: usize,
    pub(super) end: Option<usize>,
    pub(super) is_sure: bool,
}

/// Hears of the values that the machine meets.
pub(super) trait Listener {
    /// Whether a value passes its rule's check.
    fn accepts(&mut self, rule: usize, range: Range<usize>) -> bool;
    fn found(&mut self, rule: usize, range: Range<usize>);

    /// Whether new matches may start.
    fn takes_starts(&self) -> bool {
        true
    }
}

/// Room to work in, which holds nothing between steps.
#[derive(Default)]
pub(super) struct Scratch {
    /// For each state, the number of the thread that last reached it.
    seen: Vec<u64>,
    count: u64,
    stack: Vec<Thread>,
    next: Vec<Thread>,
}

impl Machine {
    /// Where the earliest value starts that is still possible.
    pub(super) fn undecided(&self) -> Option<usize> {
        self.threads.first()?.value.map(|value| value.start)
    }

    /// Drops the matches that have held too much back. `true` means that there were some.
    #[inline]
    pub(super) fn drop_long(&mut self, program: &Program, to: &mut impl Listener) -> bool {
        let (at, count) = (self.at, self.threads.len());
        if self.undecided().is_some_and(|start| at.saturating_sub(start) > SHORTEST_LIMIT) {
            self.threads.retain(|thread| {
                let Some(Value { rule, start, is_sure, .. }) = thread.value else { return true };
                let is_long =
                    program.rules.get(rule).is_none_or(|rule| at.saturating_sub(start) > rule.max_length);
                if is_long && is_sure {
                    to.found(rule, start..at);
                }
                !is_long
            });
        }
        self.threads.len() < count
    }

    /// Reads a byte, or with `None` the end of the text.
    pub(super) fn step(
        &mut self,
        byte: Option<u8>,
        program: &Program,
        scratch: &mut Scratch,
        to: &mut impl Listener,
    ) {
        scratch.seen.resize(program.states().len(), 0);
        let first = scratch.count + 1;
        let mut step = Step { at: self.at, before: self.before, byte, first, program, scratch };
        for thread in &self.threads {
            let awaits_check =
                thread.value.is_some_and(|value| value.end.is_none() && step.has_check(value.rule));
            step.follow(*thread, !awaits_check, to);
        }
        if let Some(byte) = byte {
            for &(anchor, state) in if to.takes_starts() { program.starts(byte) } else { &[] } {
                if self.before.is_at(anchor, byte) {
                    step.follow(Thread { state: state.as_u32(), value: None }, true, to);
                }
            }
            (self.at, self.before) = (self.at + 1, self.before.then(byte));
        }
        scratch
            .next
            .sort_by_key(|thread| (thread.value.map_or(usize::MAX, |value| value.start), thread.state));
        self.threads.clear();
        mem::swap(&mut self.threads, &mut scratch.next);
    }
}

struct Step<'a> {
    at: usize,
    before: Before,
    byte: Option<u8>,
    /// The number of this step's first thread.
    first: u64,
    program: &'a Program,
    scratch: &'a mut Scratch,
}

impl Step<'_> {
    fn has_check(&self, rule: usize) -> bool {
        self.program.rules.get(rule).is_some_and(|rule| !matches!(rule.check, Check::None))
    }

    /// Takes a thread along every path up to the byte, and over it. Unless `may_merge`, it goes up to the byte even where
    /// another has been, since its value may pass a check that the other's failed.
    fn follow(&mut self, thread: Thread, may_merge: bool, to: &mut impl Listener) {
        self.scratch.count += 1;
        let number = self.scratch.count;
        let mut current = Some(thread);
        while let Some(mut thread) = current.take().or_else(|| self.scratch.stack.pop()) {
            let index = thread.state as usize;
            let Some((state, seen)) = self.program.states().get(index).zip(self.scratch.seen.get_mut(index))
            else {
                continue;
            };
            if *seen >= if may_merge || !state.is_epsilon() { self.first } else { number } {
                continue;
            }
            *seen = number;
            let next = match state {
                State::Look { look, next } => self.before.satisfies(*look, self.byte).then_some(*next),
                State::BinaryUnion { alt1, alt2 } => {
                    self.scratch.stack.push(Thread { state: alt2.as_u32(), ..thread });
                    Some(*alt1)
                }
                State::Union { alternates } => {
                    self.scratch
                        .stack
                        .extend(alternates.iter().map(|id| Thread { state: id.as_u32(), ..thread }));
                    None
                }
                State::Capture { next, pattern_id, slot, .. } => {
                    let mark = self.program.mark(slot.as_usize());
                    mark.is_none_or(|mark| self.pass(mark, pattern_id.as_usize(), &mut thread, to))
                        .then_some(*next)
                }
                State::Match { .. } => {
                    if let Some(Value { rule, start, end: Some(end), .. }) = thread.value {
                        to.found(rule, start..end);
                    }
                    None
                }
                _ => {
                    let next = self.byte.and_then(|byte| read_byte(state, byte));
                    self.scratch.next.extend(next.map(|id| Thread { state: id.as_u32(), ..thread }));
                    None
                }
            };
            current = next.map(|id| Thread { state: id.as_u32(), ..thread });
        }
    }

    /// Whether the thread goes on.
    fn pass(&self, mark: Mark, rule: usize, thread: &mut Thread, to: &mut impl Listener) -> bool {
        let value = thread.value.get_or_insert(Value { rule, start: self.at, end: None, is_sure: false });
        match mark {
            Mark::ValueStart => {}
            Mark::ValueEnd => {
                value.end = Some(self.at);
                return !self.has_check(rule) || to.accepts(rule, value.start..self.at);
            }
            Mark::More => {
                to.found(rule, value.start..self.at);
                // The next piece overlaps this one by a byte, so that they become one find.
                *value = Value { rule, start: self.at.saturating_sub(1), end: Some(self.at), is_sure: false };
            }
            Mark::Sure => value.is_sure = true,
        }
        true
    }
}
