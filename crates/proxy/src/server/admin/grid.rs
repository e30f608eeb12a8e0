//! One page of who may call what.

use std::time::{Duration, Instant};

use gate_policy::{Cell, GridFilter, Policy};
use serde::Serialize;

use super::names::{self, NameFilter};

/// A policy may allow ten million pairs. A request that runs out of time says where to go on.
const MAX_WORK: Duration = Duration::from_millis(100);

/// What is typed in each filter, and which page is wanted.
pub(super) struct Question<'q> {
    pub(super) caller: &'q str,
    pub(super) agent: &'q str,
    pub(super) operation: &'q str,
    pub(super) from: usize,
    pub(super) limit: usize,
}

#[derive(Serialize)]
pub(super) struct Page {
    cells: Vec<Cell>,
    /// The `from` of the next page, unless this is known to be the last.
    next: Option<usize>,
    /// The pairs on this page and later ones, as far as there was time to count them.
    count: usize,
    counted_all: bool,
    /// The kind of name, if any, of which a filter matches none.
    unmatched: Option<&'static str>,
}

pub(super) fn page(policy: &Policy, asked: &Question<'_>) -> Page {
    let filter = |kind, typed| {
        let names = names::all(policy, kind).unwrap_or_default();
        let filter = NameFilter::among(typed, &names);
        let is_unmatched = !names.iter().any(|name| filter.passes(name));
        (filter, is_unmatched.then_some(kind))
    };
    let (callers, agents, operations) = (
        filter("callers", asked.caller),
        filter("agents", asked.agent),
        filter("operations", asked.operation),
    );
    let unmatched = callers.1.or(agents.1).or(operations.1);
    let filter = GridFilter {
        callers: &|name| callers.0.passes(name),
        agents: &|name| agents.0.passes(name),
        operations: &|name| operations.0.passes(name),
    };

    let mut page = Page { cells: Vec::new(), next: None, count: 0, counted_all: true, unmatched };
    let pairs = gate_policy::grid(policy, filter, asked.from);
    let deadline = Instant::now() + MAX_WORK;
    for (place, cell) in pairs {
        if let Some(cell) = cell {
            page.count += 1;
            if page.cells.len() < asked.limit {
                page.cells.push(cell);
            } else {
                page.next.get_or_insert(place);
            }
        }
        if Instant::now() > deadline {
            page.next.get_or_insert(place + 1);
            page.counted_all = false;
            break;
        }
    }
    page
}
