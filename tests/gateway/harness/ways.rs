//! Every way in which a call can travel: in one dialect throughout, or translated from one to another.

use std::rc::Rc;

use super::*;

/// What a translated agent is offered in.
pub const OFFERED: [Dialect; 3] = [RPC, REST, RPC_03];

/// The caller's dialect, and the agent's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Way {
    pub caller: Dialect,
    pub agent: Dialect,
}

impl Way {
    pub fn is_translated(self) -> bool {
        self.caller != self.agent
    }

    pub fn offers(self, method: Method) -> bool {
        offers(self.caller, method)
    }
}

/// The name of the agent that serves only `dialect`, on a gateway that translates.
pub fn serving(dialect: Dialect) -> String {
    format!("only-{}", MODERN.iter().position(|known| *known == dialect).unwrap())
}

/// Each pair that needs translation.
pub fn translated() -> Vec<Way> {
    let pairs = MODERN.into_iter().flat_map(|agent| OFFERED.map(|caller| Way { caller, agent }));
    pairs.filter(|way| way.is_translated()).collect()
}

/// A gateway that does not translate and one that does, each with the ways through it.
pub fn gates(patch: Value) -> [(Gate, Vec<Way>); 2] {
    let direct = EVERY.map(|dialect| Way { caller: dialect, agent: dialect });
    [(Gate::start(patch.clone()), direct.into()), (Gate::start_translating(patch), translated())]
}

/// Every way, with the gateway that it goes through.
pub fn ways(patch: Value) -> impl Iterator<Item = (Rc<Gate>, Way)> {
    gates(patch).into_iter().flat_map(|(gate, ways)| std::iter::repeat(Rc::new(gate)).zip(ways))
}
