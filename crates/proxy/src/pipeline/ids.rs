//! Whose task and context a call may name, and what it is shown in their place.

use gate_identity::{IdKind, ReplicaTag, SecretKeys, Stamp, is_alias, strip_seal};
use gate_policy::{Agent, Caller, Ownership};
use gate_protocol::{Call, MappedId, MappedIds, Reason, Refusal, Reply, Version};
use gate_state::{Alias, Key, Store};
use smallvec::SmallVec;

use crate::agents::Placement;

/// Marks the stored note of which replica holds a conversation that the caller named.
const HOME_OF_ALIAS: u8 = 3;

/// The ids of one call, as its caller and its agent know them.
#[derive(Clone)]
pub(crate) struct Ids {
    pub(crate) shown: MappedIds,
    /// Whose the task is.
    pub(crate) owner: String,
    /// The owner's list of tasks on this agent.
    pub(crate) owner_key: Key,
    pub(crate) reach: Reach,
    /// The call is a send, so its task counts against its principal.
    pub(crate) sent_to: bool,
    /// How new ids are sealed. It is known once an id has been opened or a replica has answered.
    stamp: Option<Stamp>,
    replica: Option<ReplicaTag>,
    home: Home,
    references: Vec<MappedId>,
    /// Which of `shown` the caller made up.
    made_up: SmallVec<[IdKind; 2]>,
}

/// On what ground a call reaches its task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// It is the caller's own.
    Own,
    /// A rule has `any_task`. Nothing is sealed, so nothing lasts beyond the rule.
    Foreign,
    /// The agent keeps its users apart.
    LeftToAgent,
}

/// How firmly a call is tied to its replica.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Home {
    Fixed,
    /// The call names only a context of the caller's making, so an ejected replica gives way.
    Movable,
    /// It has given way, and the store has yet to be told.
    Moved,
}

/// What seals are bound to.
#[derive(Clone, Copy)]
pub(crate) struct Sealer<'a> {
    pub(crate) keys: &'a SecretKeys,
    pub(crate) agent: &'a Agent,
}

impl Sealer<'_> {
    fn open<'c>(self, caller: &'c Caller, kind: IdKind, shown: &str) -> Option<(&'c str, MappedId, Stamp)> {
        caller.owners(self.agent).find_map(|owner| {
            let (id, stamp) = self.keys.open(owner, &self.agent.name, kind, shown)?;
            Some((owner, MappedId { agent: id.to_owned(), shown: shown.to_owned() }, stamp))
        })
    }

    pub(crate) fn owner_key(self, owner: &str) -> Key {
        Key::of(&[owner.as_bytes(), self.agent.name.as_bytes()])
    }
}

impl Ids {
    /// For a call that names no task or context yet.
    pub(crate) fn of_owner(sealer: Sealer<'_>, owner: &str) -> Self {
        Self {
            shown: MappedIds::default(),
            owner: owner.to_owned(),
            owner_key: sealer.owner_key(owner),
            reach: if sealer.agent.ownership == Ownership::Agent { Reach::LeftToAgent } else { Reach::Own },
            sent_to: false,
            stamp: None,
            replica: None,
            home: Home::Fixed,
            references: Vec::new(),
            made_up: SmallVec::new(),
        }
    }

    /// Checks the seals on a call's task and context. `any_task` lets it name anyone's task.
    pub(crate) fn open(
        sealer: Sealer<'_>,
        caller: &Caller,
        call: &Call<'_>,
        any_task: bool,
    ) -> Result<Self, Refusal> {
        Self::open_ids(
            sealer,
            caller,
            call.task(),
            call.context().as_deref(),
            call.dialect().version,
            any_task,
        )
    }

    /// [`Self::open`], for ids that come from anywhere.
    pub(crate) fn open_ids(
        sealer: Sealer<'_>,
        caller: &Caller,
        task: Option<&str>,
        context: Option<&str>,
        version: Version,
        any_task: bool,
    ) -> Result<Self, Refusal> {
        let unchanged = |id: &str| MappedId { agent: id.to_owned(), shown: id.to_owned() };
        let first_owner = caller.owners(sealer.agent).next().unwrap_or(caller.principal().as_str());
        if sealer.agent.ownership == Ownership::Agent {
            let shown = MappedIds { task: task.map(unchanged), context: context.map(unchanged) };
            return Ok(Self { shown, ..Self::of_owner(sealer, first_owner) });
        }
        let own_task = task.and_then(|task| sealer.open(caller, IdKind::Task, task));
        let own_context = context.and_then(|context| sealer.open(caller, IdKind::Context, context));
        let opened = own_task.as_ref().or(own_context.as_ref());
        let mut ids = Self::of_owner(sealer, opened.map_or(first_owner, |(owner, ..)| owner));
        ids.stamp = opened.map(|(.., stamp)| *stamp);
        ids.replica = ids.stamp.map(|stamp| stamp.replica);
        // A private conversation must not be named in a shared task, which others can read.
        let own_context = own_context.filter(|(owner, ..)| *owner == ids.owner);
        ids.shown =
            MappedIds { task: own_task.map(|(_, id, _)| id), context: own_context.map(|(_, id, _)| id) };
        if let (Some(task), None) = (task, &ids.shown.task) {
            // In 0.1 an id without a seal is the caller's own choice.
            if any_task && (version != Version::V0_1 || strip_seal(task).is_some() || is_alias(task)) {
                let foreign = |id: &str| MappedId {
                    agent: strip_seal(id).map_or(id, |(id, _)| id).to_owned(),
                    shown: id.to_owned(),
                };
                let shown = MappedIds { task: Some(foreign(task)), context: context.map(foreign) };
                return Ok(Self {
                    shown,
                    reach: Reach::Foreign,
                    replica: strip_seal(task).map(|(_, tag)| tag),
                    ..ids
                });
            }
            if version != Version::V0_1 {
                return Err(Reason::TaskNotFound.because("the task id has no seal of this caller's"));
            }
            ids.shown.task = Some(ids.make_up(sealer, IdKind::Task, task));
        }
        if let (Some(context), None) = (context, &ids.shown.context) {
            ids.shown.context = Some(ids.make_up(sealer, IdKind::Context, context));
        }
        Ok(ids)
    }

    fn make_up(&mut self, sealer: Sealer<'_>, kind: IdKind, written: &str) -> MappedId {
        self.made_up.push(kind);
        MappedId {
            agent: sealer.keys.alias(&self.owner, &sealer.agent.name, kind, written),
            shown: written.to_owned(),
        }
    }

    fn id(&self, kind: IdKind) -> Option<&MappedId> {
        match kind {
            IdKind::Task => self.shown.task.as_ref(),
            IdKind::Context => self.shown.context.as_ref(),
        }
    }

    /// Whether the call starts or continues a conversation whose id names no replica.
    pub(crate) fn is_homeless(&self) -> bool {
        self.replica.is_none() && !self.made_up.is_empty()
    }

    /// What the store must remember of the ids that the caller made up. The first alias stored
    /// stays, so they survive a new `secret_key`; and so does `home`, a [`Self::specimen`] that
    /// names their replica.
    pub(crate) fn aliases<'a>(&'a self, home: Option<&'a str>) -> SmallVec<[Alias<'a>; 3]> {
        let alias = |kind, written, proposed| Alias { owner: self.owner_key, kind, written, proposed };
        let made_up = || self.made_up.iter().filter_map(|kind| Some((*kind, self.id(*kind)?)));
        let home = made_up().next().zip(home).map(|((_, id), home)| alias(HOME_OF_ALIAS, &id.shown, home));
        made_up().map(|(kind, id)| alias(kind as u8, &id.shown, &id.agent)).chain(home).collect()
    }

    /// Takes over what the store answered to [`Self::aliases`].
    pub(crate) fn adopt(&mut self, stored: Vec<String>) {
        let mut stored = stored.into_iter();
        for (kind, alias) in self.made_up.iter().zip(&mut stored) {
            let id = if *kind == IdKind::Task { &mut self.shown.task } else { &mut self.shown.context };
            id.iter_mut().for_each(|id| id.agent.clone_from(&alias));
        }
        if self.is_homeless() && self.shown.task.is_none() {
            self.home = Home::Movable;
        }
        self.replica = self.replica.or(stored.next().and_then(|home| Some(strip_seal(&home)?.1)));
    }

    /// Puts the agent's ids into the call, and counts the references that had to be dropped.
    pub(crate) fn unseal(&mut self, sealer: Sealer<'_>, caller: &Caller, call: &mut Call<'_>) -> u32 {
        if self.reach == Reach::LeftToAgent {
            return 0;
        }
        self.shown.task.iter().for_each(|task| call.set_task(&task.agent));
        self.shown.context.iter().for_each(|context| call.set_context(&context.agent));
        let mut dropped = 0;
        call.rewrite_references(|reference| {
            // The history seals a reference for whoever owns the task, so both must have one owner.
            let own = sealer.open(caller, IdKind::Task, reference);
            let own = own
                .filter(|(owner, ..)| *owner == self.owner && self.reach == Reach::Own)
                .map(|(_, id, _)| id);
            dropped += u32::from(own.is_none());
            let agent = own.as_ref().map(|id| id.agent.clone());
            self.references.extend(own);
            agent
        });
        self.references.sort_by(|a, b| a.agent.cmp(&b.agent));
        dropped
    }

    /// The replica that the call must go to, or else what decides it.
    pub(crate) fn placement(&self) -> Placement<'_> {
        let named = self.made_up.first().and_then(|kind| self.id(*kind));
        match (self.replica, named.or(self.shown.context.as_ref()).or(self.shown.task.as_ref())) {
            (Some(replica), Some(id)) if self.home == Home::Movable => Placement::Settled(&id.agent, replica),
            (Some(replica), _) => Placement::Sealed(replica),
            (None, Some(id)) => Placement::Context(&id.agent),
            (None, None) => Placement::Any,
        }
    }

    /// Whether `replica` is the one that holds the task, as far as its seal or stored home says.
    /// Another replica's `TaskNotFound` proves nothing.
    pub(crate) fn was_made_by(&self, replica: ReplicaTag) -> bool {
        self.replica.is_none_or(|home| home == replica)
    }

    /// Notes the replica that the call goes to, for the seals on new ids.
    pub(crate) fn place(&mut self, sealer: Sealer<'_>, replica: ReplicaTag) {
        self.stamp.get_or_insert_with(|| sealer.keys.stamp(replica));
        if self.home == Home::Movable {
            self.home =
                if self.replica.replace(replica) == Some(replica) { Home::Fixed } else { Home::Moved };
        }
        self.replica.get_or_insert(replica);
    }

    /// If the caller's context has moved to another replica, keeps it there from now on.
    pub(crate) async fn settle(&mut self, sealer: Sealer<'_>, store: &Store) {
        let Some(replica) = self.replica.filter(|_| self.home == Home::Moved) else { return };
        self.home = Home::Fixed;
        let home = self.specimen(sealer, replica);
        if let Some(note) = self.aliases(Some(&home)).pop() {
            // If this fails, the next call finds the old replica ejected and moves in the same way.
            drop(Box::pin(store.replace_alias(note)).await);
        }
    }

    /// A seal on nothing, which records a key and a replica in a form that can be stored.
    pub(crate) fn specimen(&self, sealer: Sealer<'_>, replica: ReplicaTag) -> String {
        let stamp = self.stamp.unwrap_or_else(|| sealer.keys.stamp(replica));
        sealer.keys.seal(stamp, &self.owner, &sealer.agent.name, IdKind::Task, "")
    }

    /// Seals new ids as `specimen` was sealed.
    pub(crate) fn follow(&mut self, sealer: Sealer<'_>, specimen: &str) {
        self.stamp =
            sealer.keys.open(&self.owner, &sealer.agent.name, IdKind::Task, specimen).map(|(_, stamp)| stamp);
        strip_seal(specimen).into_iter().for_each(|(_, replica)| self.place(sealer, replica));
    }

    /// Accepts replies about the agent's `task` alone.
    pub(crate) fn expect_task(&mut self, sealer: Sealer<'_>, task: &str) {
        if self.shown.task.is_none() {
            self.shown.task = Some(self.seal(sealer, IdKind::Task, task));
        }
    }

    /// Whether the reply's ids are those that are already known, as they are in most of a stream.
    pub(crate) fn knows(&self, reply: &Reply<'_>) -> bool {
        let same = |known: &Option<MappedId>, id: Option<&str>| {
            id.is_none_or(|id| known.as_ref().is_some_and(|known| known.agent == id))
        };
        same(&self.shown.task, reply.task().as_deref())
            && same(&self.shown.context, reply.context().as_deref())
    }

    /// Seals the ids that a reply brings. One about another task than the call's is refused.
    pub(crate) async fn learn(
        &mut self,
        sealer: Sealer<'_>,
        store: &Store,
        reply: &Reply<'_>,
    ) -> Result<(), Refusal> {
        match (&self.shown.task, reply.task()) {
            (Some(known), Some(task)) if known.agent != task => {
                return Err(
                    Reason::InvalidReply.because("the reply is about another task than the one asked for")
                );
            }
            (None, Some(task)) => self.shown.task = Some(self.seal(sealer, IdKind::Task, &task)),
            _ => {}
        }
        let known = self.shown.context.as_ref();
        if let Some(context) =
            reply.context().filter(|context| known.is_none_or(|known| known.agent != *context))
        {
            let written = match self.reach == Reach::Own && is_alias(&context) {
                true => Box::pin(store.written(self.owner_key, &context)).await,
                false => None,
            };
            self.shown.context = Some(match written {
                Some(shown) => MappedId { agent: context.into_owned(), shown },
                None => self.seal(sealer, IdKind::Context, &context),
            });
        }
        Ok(())
    }

    fn seal(&self, sealer: Sealer<'_>, kind: IdKind, id: &str) -> MappedId {
        let shown = match self.stamp.filter(|_| self.reach == Reach::Own) {
            Some(stamp) => sealer.keys.seal(stamp, &self.owner, &sealer.agent.name, kind, id),
            None => id.to_owned(),
        };
        MappedId { agent: id.to_owned(), shown }
    }

    /// Puts the caller's ids into a reply whose ids have been learnt.
    pub(crate) fn show(&self, sealer: Sealer<'_>, reply: &mut Reply<'_>) {
        if self.reach == Reach::LeftToAgent {
            return;
        }
        reply.show_ids(&self.shown, |id, from_caller| {
            let cited = self.references.binary_search_by(|known| known.agent.as_str().cmp(id)).ok();
            let known = cited.and_then(|at| self.references.get(at)).or(self
                .shown
                .task
                .as_ref()
                .filter(|task| task.agent == id));
            // A caller's references were checked on the way in. The agent's own could name any task.
            known
                .map(|known| known.shown.clone())
                .or_else(|| from_caller.then(|| self.seal(sealer, IdKind::Task, id).shown))
        });
    }

    /// Puts the caller's ids into an error message that quotes the call's own.
    pub(crate) fn show_in(&self, text: &str) -> String {
        let mut ids: Vec<&MappedId> = self.shown.task.iter().chain(&self.shown.context).collect();
        ids.extend(self.references.iter().take(MAX_QUOTED_REFERENCES));
        let in_id = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        let (mut shown, mut rest, mut inside_word) = (String::new(), text, false);
        while let Some(next) = rest.chars().next() {
            // An id such as `1` must not be found inside a longer word.
            let quoted = ids.iter().filter(|_| !inside_word).find_map(|id| {
                Some((
                    id,
                    rest.strip_prefix(&id.agent)
                        .filter(|after| !id.agent.is_empty() && !after.starts_with(in_id))?,
                ))
            });
            match quoted {
                Some((id, _)) => shown.push_str(&id.shown),
                None => shown.push(next),
            }
            rest = quoted.map(|(_, after)| after).or(rest.strip_prefix(next)).unwrap_or_default();
            inside_word = quoted.is_some() || in_id(next);
        }
        shown
    }
}

/// Keeps the search of an error message linear in its length.
const MAX_QUOTED_REFERENCES: usize = 16;
