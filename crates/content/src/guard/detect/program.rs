//! Rules, compiled to one nondeterministic automaton.

use std::hash::BuildHasher;

use regex_automata::nfa::thompson::{self, NFA, State};
use regex_automata::util::primitives::StateID;
use regex_syntax::ParserBuilder;

use super::before::Anchor;
use super::rule::{Kind, Rule};

/// The most memory that the automaton may take. All the built-in rules need less than a quarter of it.
const MAX_SIZE: usize = 8 << 20;

pub(super) struct Program {
    pub(super) rules: Vec<Rule>,
    /// Tells this automaton from another, whose states have other numbers.
    pub(super) fingerprint: u64,
    nfa: NFA,
    /// What each end of each group means.
    marks: Vec<Option<Mark>>,
    /// For each byte, the rules that can start with it.
    starts: Vec<Vec<(Anchor, StateID)>>,
}

/// A point in a rule's expression. See [`Rule`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mark {
    ValueStart,
    ValueEnd,
    More,
    Sure,
}

impl Program {
    pub(super) fn new(rules: Vec<Rule>) -> Result<Self, String> {
        let parse = |rule: &Rule| {
            let is_text = matches!(rule.kind, Kind::Pattern(_));
            let regex = if is_text { rule.regex.clone() } else { number_groups(&rule.regex) };
            let parsed = ParserBuilder::new().unicode(is_text).utf8(is_text).build().parse(&regex);
            parsed.map_err(|error| error.to_string())
        };
        let expressions = rules.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        let nfa = thompson::Compiler::new()
            .configure(thompson::Config::new().utf8(false).nfa_size_limit(Some(MAX_SIZE)))
            .build_many_from_hir(&expressions)
            .map_err(|_| "it is too large: use smaller counts, or `[A-Za-z0-9]` in place of `\\w`")?;
        let sources: Vec<_> = rules.iter().map(|rule| &rule.regex).collect();
        let hasher = foldhash::quality::FixedState::default();
        let fingerprint = hasher.hash_one((env!("CARGO_PKG_VERSION"), sources, nfa.states().len()));
        let (marks, starts) = (marks(&nfa, &rules), starts(&nfa, &rules));
        Ok(Self { rules, fingerprint, nfa, marks, starts })
    }

    pub(super) fn states(&self) -> &[State] {
        self.nfa.states()
    }

    pub(super) fn mark(&self, slot: usize) -> Option<Mark> {
        *self.marks.get(slot)?
    }

    pub(super) fn starts(&self, byte: u8) -> &[(Anchor, StateID)] {
        self.starts.get(usize::from(byte)).map_or(&[], Vec::as_slice)
    }
}

/// Where `byte` leads from a state that reads one.
pub(super) fn read_byte(state: &State, byte: u8) -> Option<StateID> {
    match state {
        State::ByteRange { trans } => trans.matches_byte(byte).then_some(trans.next),
        State::Sparse(transitions) => transitions.matches_byte(byte),
        State::Dense(transitions) => transitions.matches_byte(byte),
        _ => None,
    }
}

/// A rule may use a group's name more than once, and the parser may not.
fn number_groups(regex: &str) -> String {
    let number = |(index, piece): (usize, &str)| {
        if piece.ends_with("(?<") { format!("{piece}_{index}_") } else { piece.into() }
    };
    regex.split_inclusive("(?<").enumerate().map(number).collect()
}

fn marks(nfa: &NFA, rules: &[Rule]) -> Vec<Option<Mark>> {
    let groups = nfa.group_info();
    let mut marks = vec![None; groups.slot_len()];
    for (pattern, index, name) in groups.all_names() {
        let is_builtin =
            rules.get(pattern.as_usize()).is_some_and(|rule| matches!(rule.kind, Kind::Builtin(_)));
        let ends = match (is_builtin, index, name.and_then(|name| name.split('_').next_back())) {
            (false, 0, _) | (true, _, Some("find")) => [Some(Mark::ValueStart), Some(Mark::ValueEnd)],
            (true, _, Some("sure")) => [None, Some(Mark::Sure)],
            (true, 1.., None) => [None, Some(Mark::More)],
            _ => continue,
        };
        if let Some(slots) = groups.slot(pattern, index).and_then(|slot| marks.get_mut(slot..slot + 2)) {
            slots.copy_from_slice(&ends);
        }
    }
    marks
}

fn starts(nfa: &NFA, rules: &[Rule]) -> Vec<Vec<(Anchor, StateID)>> {
    let mut starts = vec![Vec::new(); 256];
    let mut seen = foldhash::HashSet::default();
    for (rule, start) in rules.iter().zip(nfa.patterns().filter_map(|pattern| nfa.start_pattern(pattern))) {
        let mut stack = vec![start];
        while let Some(id) = stack.pop() {
            match nfa.state(id) {
                _ if !seen.insert(id) => {}
                State::Look { next, .. } | State::Capture { next, .. } => stack.push(*next),
                State::Union { alternates } => stack.extend(alternates),
                State::BinaryUnion { alt1, alt2 } => stack.extend([alt1, alt2]),
                state => {
                    for (byte, list) in (0..=u8::MAX).zip(&mut starts) {
                        if read_byte(state, byte).is_some()
                            && list.last().is_none_or(|(_, last)| *last != start)
                        {
                            list.push((rule.anchor, start));
                        }
                    }
                }
            }
        }
    }
    starts
}
