//! Asks outside scanners about text. A [`Panel`] is the scanners of one call, and `gate_content::scan` has the text.

mod client;
mod panel;
mod round;
mod shares;
#[cfg(test)]
mod tests;
mod wire;

use std::sync::Arc;

use gate_content::guard::Direction;
use gate_policy::{Agent, Caller, Policy, Scanner};

use self::client::Client;
pub(crate) use self::panel::{Panel, Report};
use crate::net::fetch::TlsError;
use crate::telemetry::Telemetry;

/// A client for each scanner of one policy.
pub(crate) struct Scanners(Vec<(Arc<Scanner>, Arc<Client>)>);

impl Scanners {
    /// A scanner that a reload leaves as it was keeps its connections, its verdicts and its count of requests.
    pub(crate) fn new(
        policy: &Policy,
        previous: Option<(&Policy, &Self)>,
        telemetry: &Arc<Telemetry>,
    ) -> Result<Self, TlsError> {
        let kept = previous.filter(|(old, _)| old.egress == policy.egress).map_or(&[][..], |(_, old)| &old.0);
        let clients = gate_policy::all_guards(policy)
            .filter_map(|entry| Some((&entry.guard, entry.scanner.as_ref()?)))
            .map(|(guard, scanner)| {
                let client =
                    match kept.iter().find(|(old, client)| old == scanner && client.name == guard.name) {
                        Some((_, client)) => Arc::clone(client),
                        None => Arc::new(Client::new(&guard.name, scanner, policy, telemetry)?),
                    };
                Ok((Arc::clone(scanner), client))
            });
        clients.collect::<Result<_, _>>().map(Self)
    }

    /// The scanners that read what travels in `direction` between `caller` and `agent`, if there are any.
    pub(crate) fn panel(
        &self,
        policy: &Policy,
        caller: &Caller,
        agent: &Agent,
        direction: Direction,
    ) -> Option<Panel> {
        if self.0.is_empty() {
            return None;
        }
        let members = gate_policy::guards_for(policy, caller, agent, direction).filter_map(|entry| {
            let scanner = entry.scanner.as_ref()?;
            let (_, client) = self.0.iter().find(|(known, _)| Arc::ptr_eq(known, scanner))?;
            Some((Arc::clone(&entry.guard), Arc::clone(client)))
        });
        Panel::new(members.collect(), caller, direction, policy.limits.request_timeout)
    }
}
