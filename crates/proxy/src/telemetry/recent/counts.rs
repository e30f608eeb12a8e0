//! Calls by second and decision, for the console's charts.

use std::collections::VecDeque;
use std::ops::AddAssign;

use serde::Serialize;

use crate::telemetry::outcome::Decision;

const MAX_SECONDS: u64 = 300;

/// Calls by decision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(super) struct DecisionCounts {
    allow: u64,
    deny: u64,
    error: u64,
}

impl DecisionCounts {
    pub(super) fn add(&mut self, decision: Decision) {
        match decision {
            Decision::Allow => self.allow += 1,
            Decision::Deny => self.deny += 1,
            Decision::Error => self.error += 1,
        }
    }
}

impl AddAssign for DecisionCounts {
    fn add_assign(&mut self, other: Self) {
        self.allow += other.allow;
        self.deny += other.deny;
        self.error += other.error;
    }
}

/// The last five minutes.
#[derive(Clone, Default, Serialize)]
pub(crate) struct Seconds(VecDeque<(u64, DecisionCounts)>);

impl Seconds {
    pub(super) fn add(&mut self, decisions: DecisionCounts, second: u64) {
        // The clock may have been set back.
        while self.0.pop_back_if(|(last, _)| *last > second).is_some() {}
        match self.0.back_mut() {
            Some((last, total)) if *last == second => *total += decisions,
            _ if decisions != DecisionCounts::default() => self.0.push_back((second, decisions)),
            _ => {}
        }
        while self.0.pop_front_if(|(first, _)| *first + MAX_SECONDS <= second).is_some() {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counting_goes_on_after_the_clock_is_set_back() {
        let (mut seconds, one) =
            (Seconds::default(), DecisionCounts { allow: 1, ..DecisionCounts::default() });
        [9000, 10, 11].into_iter().for_each(|second| seconds.add(one, second));
        assert_eq!(seconds.0, [(10, one), (11, one)]);
    }
}
