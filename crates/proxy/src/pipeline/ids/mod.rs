//! Whose task and context a call may name, and what it is shown in their place.

mod affinity;

use std::borrow::Cow;

use gate_identity::{IdKind, ReplicaTag, SecretKeys, Stamp, is_alias, strip_seal};
use gate_policy::{Agent, Caller, Ownership};
use gate_protocol::{Call, MappedId, MappedIds, Reason, Refusal, Reply};
use gate_state::{Alias, Key, Store};
use smallvec::SmallVec;

use self::affinity::ReplicaAffinity;
use crate::agents::Placement;
use crate::webhooks::Registration;

/// The kind of alias that stores which replica holds a conversation that the caller named.
const AFFINITY_KIND: u8 = 3;

/// The ids of one call, as its caller and its agent know them.
#[derive(Clone)]
pub(super) struct Ids {
    pub(super) mapped: MappedIds,
    /// Whose the task is.
    pub(super) owner: String,
    /// The owner's list of tasks on this agent.
    pub(super) owner_key: Key,
    pub(super) reach: Reach,
    affinity: ReplicaAffinity,
    /// The tasks that the message cites, in the order of the agent's ids.
    references: Vec<MappedId>,
    /// Which of `mapped` the caller made up.
    aliased: SmallVec<[IdKind; 2]>,
    /// The task came from the index, which holds the sealed alias of one that its caller named.
    from_index: bool,
}

/// On what ground a call reaches its task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    /// It is the caller's own.
    Own,
    /// A rule has `any_task`. Nothing is sealed, so nothing lasts beyond the rule.
    Foreign,
    /// The agent keeps its users apart.
    LeftToAgent,
}

/// What seals are bound to.
#[derive(Clone, Copy)]
pub(super) struct Sealer<'a> {
    pub(super) keys: &'a SecretKeys,
    pub(super) agent: &'a Agent,
}

impl Sealer<'_> {
    fn open<'c>(self, caller: &'c Caller, kind: IdKind, shown: &str) -> Option<(&'c str, MappedId, Stamp)> {
        caller.owners(self.agent).find_map(|owner| {
            let (id, stamp) = self.keys.open(owner, &self.agent.name, kind, shown)?;
            Some((owner, MappedId { upstream: id.to_owned(), public: shown.to_owned() }, stamp))
        })
    }

    fn alias(self, owner: &str, kind: IdKind, written: &str) -> MappedId {
        MappedId {
            upstream: self.keys.alias(owner, &self.agent.name, kind, written),
            public: written.to_owned(),
        }
    }

    pub(super) fn owner_key(self, owner: &str) -> Key {
        Key::of(&[owner.as_bytes(), self.agent.name.as_bytes()])
    }
}

impl Ids {
    /// For a call that names no task or context yet.
    pub(super) fn of_owner(sealer: Sealer<'_>, owner: &str) -> Self {
        Self {
            mapped: MappedIds::default(),
            owner: owner.to_owned(),
            owner_key: sealer.owner_key(owner),
            reach: if sealer.agent.ownership == Ownership::Agent { Reach::LeftToAgent } else { Reach::Own },
            affinity: ReplicaAffinity::default(),
            references: Vec::new(),
            aliased: SmallVec::new(),
            from_index: false,
        }
    }

    /// Checks the seals on a call's task and context. `any_task` lets it name anyone's task.
    pub(super) fn open(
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
            call.caller_names_task(),
            any_task,
        )
    }

    /// Checks the seal on a task that the index holds under [`Self::indexed_as`].
    pub(super) fn open_indexed(sealer: Sealer<'_>, caller: &Caller, shown: &str) -> Option<Self> {
        let ids = Self::open_ids(sealer, caller, Some(shown), None, false, false).ok()?;
        Some(Self { from_index: true, ..ids })
    }

    /// The id under which the index holds `task`. A name of the caller's own has no seal, which a list needs.
    pub(super) fn indexed_as<'t>(&self, sealer: Sealer<'_>, task: &'t MappedId) -> Cow<'t, str> {
        match task.public.starts_with(&task.upstream) {
            true => task.public.as_str().into(),
            false => self.seal(sealer, IdKind::Task, &task.upstream).public.into(),
        }
    }

    /// [`Self::open`], for ids that come from anywhere.
    fn open_ids(
        sealer: Sealer<'_>,
        caller: &Caller,
        task: Option<&str>,
        context: Option<&str>,
        caller_names_task: bool,
        any_task: bool,
    ) -> Result<Self, Refusal> {
        let unchanged = |id: &str| MappedId { upstream: id.to_owned(), public: id.to_owned() };
        let first_owner = caller.owners(sealer.agent).next().unwrap_or(caller.principal().as_str());
        if sealer.agent.ownership == Ownership::Agent {
            let mapped = MappedIds { task: task.map(unchanged), context: context.map(unchanged) };
            return Ok(Self { mapped, ..Self::of_owner(sealer, first_owner) });
        }
        let own_task = task.and_then(|task| sealer.open(caller, IdKind::Task, task));
        let own_context = context.and_then(|context| sealer.open(caller, IdKind::Context, context));
        let opened = own_task.as_ref().or(own_context.as_ref());
        let mut ids = Self::of_owner(sealer, opened.map_or(first_owner, |(owner, ..)| owner));
        ids.affinity = ReplicaAffinity::of_seal(opened.map(|(.., stamp)| *stamp));
        // A private conversation must not be named in a shared task, which others can read.
        let own_context = own_context.filter(|(owner, ..)| *owner == ids.owner);
        ids.mapped =
            MappedIds { task: own_task.map(|(_, id, _)| id), context: own_context.map(|(_, id, _)| id) };
        if let (Some(task), None) = (task, &ids.mapped.task) {
            // Where callers name their tasks, an id without a seal is the caller's own choice.
            if any_task && (!caller_names_task || strip_seal(task).is_some() || is_alias(task)) {
                let foreign = |id: &str| MappedId {
                    upstream: strip_seal(id).map_or(id, |(id, _)| id).to_owned(),
                    public: id.to_owned(),
                };
                let mapped = MappedIds { task: Some(foreign(task)), context: context.map(foreign) };
                return Ok(Self {
                    mapped,
                    reach: Reach::Foreign,
                    affinity: ReplicaAffinity::of_replica(strip_seal(task).map(|(_, tag)| tag)),
                    ..ids
                });
            }
            // A seal that does not open is someone else's, or has lost its key. It must not start a task.
            if !caller_names_task || (sealer.agent.caller_task_ids && strip_seal(task).is_some()) {
                return Err(Reason::TaskNotFound.because("the task id has no seal of this caller's"));
            }
            ids.mapped.task = Some(ids.alias(sealer, IdKind::Task, task));
        }
        if let (Some(context), None) = (context, &ids.mapped.context) {
            ids.mapped.context = Some(ids.alias(sealer, IdKind::Context, context));
        }
        Ok(ids)
    }

    fn alias(&mut self, sealer: Sealer<'_>, kind: IdKind, written: &str) -> MappedId {
        self.aliased.push(kind);
        sealer.alias(&self.owner, kind, written)
    }

    fn id(&self, kind: IdKind) -> Option<&MappedId> {
        match kind {
            IdKind::Task => self.mapped.task.as_ref(),
            IdKind::Context => self.mapped.context.as_ref(),
        }
    }

    /// The agent's id of the task.
    pub(super) fn task(&self) -> Option<&str> {
        self.mapped.task.as_ref().map(|task| task.upstream.as_str())
    }

    /// The agent's id of the context.
    pub(super) fn context(&self) -> Option<&str> {
        self.mapped.context.as_ref().map(|context| context.upstream.as_str())
    }

    /// Whether the call's only ids are of the caller's making, so that none names a replica.
    pub(super) fn needs_replica(&self) -> bool {
        self.affinity.replica().is_none() && !self.aliased.is_empty()
    }

    /// The replica of the sealed context in which the caller names a task. A later get has only the name to go by.
    pub(super) fn replica_of_named_task(&self) -> Option<ReplicaTag> {
        self.affinity.replica().filter(|_| self.aliased.contains(&IdKind::Task))
    }

    /// What the store must remember of the ids that the caller made up. The first alias stored
    /// stays, so they survive a new `secret_key`; and so does their [`Self::affinity_token`].
    pub(super) fn aliases<'a>(&'a self, affinity: Option<&'a str>) -> SmallVec<[Alias<'a>; 3]> {
        let alias = |kind, written, proposed| Alias { owner: self.owner_key, kind, written, proposed };
        let aliased = || self.aliased.iter().filter_map(|kind| Some((*kind, self.id(*kind)?)));
        let affinity =
            aliased().next().zip(affinity).map(|((_, id), token)| alias(AFFINITY_KIND, &id.public, token));
        aliased().map(|(kind, id)| alias(kind as u8, &id.public, &id.upstream)).chain(affinity).collect()
    }

    /// Takes over what the store answered to [`Self::aliases`].
    pub(super) fn adopt(&mut self, stored: Vec<String>) {
        let mut stored = stored.into_iter();
        for (kind, alias) in self.aliased.iter().zip(&mut stored) {
            let id = if *kind == IdKind::Task { &mut self.mapped.task } else { &mut self.mapped.context };
            id.iter_mut().for_each(|id| id.upstream.clone_from(&alias));
        }
        let movable = self.needs_replica() && self.mapped.task.is_none();
        self.affinity.restore(stored.next().and_then(|token| Some(strip_seal(&token)?.1)), movable);
    }

    /// Puts the agent's ids into the call, and counts the references that had to be dropped.
    pub(super) fn unseal(&mut self, sealer: Sealer<'_>, caller: &Caller, call: &mut Call<'_>) -> u32 {
        if self.reach == Reach::LeftToAgent {
            return 0;
        }
        self.mapped.task.iter().for_each(|task| call.set_task(&task.upstream));
        self.mapped.context.iter().for_each(|context| call.set_context(&context.upstream));
        let mut dropped = 0;
        call.rewrite_references(|reference| {
            // The history seals a reference for whoever owns the task, so both must have one owner.
            let own = sealer.open(caller, IdKind::Task, reference);
            let own = own
                .filter(|(owner, ..)| *owner == self.owner && self.reach == Reach::Own)
                .map(|(_, id, _)| id);
            let is_name =
                sealer.agent.caller_task_ids && self.reach == Reach::Own && strip_seal(reference).is_none();
            let own = own.or_else(|| is_name.then(|| sealer.alias(&self.owner, IdKind::Task, reference)));
            dropped += u32::from(own.is_none());
            let agent = own.as_ref().map(|id| id.upstream.clone());
            self.references.extend(own);
            agent
        });
        self.references.sort_by(|a, b| a.upstream.cmp(&b.upstream));
        dropped
    }

    /// The replica that the call must go to, or else what decides it.
    pub(super) fn placement(&self) -> Placement<'_> {
        let aliased = self.aliased.first().and_then(|kind| self.id(*kind)).map(|id| id.upstream.as_str());
        self.affinity.placement(aliased.or(self.context()).or(self.task()))
    }

    /// Whether `replica` is the one that holds the task, as far as is known. Another replica's
    /// `TaskNotFound` proves nothing.
    pub(super) fn is_held_by(&self, replica: ReplicaTag) -> bool {
        self.affinity.replica().is_none_or(|known| known == replica)
    }

    /// Notes the replica that the call goes to, for the seals on new ids.
    pub(super) fn place(&mut self, sealer: Sealer<'_>, replica: ReplicaTag) {
        self.affinity.place(sealer.keys, replica);
    }

    /// If the caller's context has moved to another replica, keeps it there from now on.
    pub(super) async fn persist_move(&mut self, sealer: Sealer<'_>, store: &Store) {
        let Some(replica) = self.affinity.take_move() else { return };
        let token = self.affinity_token(sealer, replica);
        if let Some(alias) = self.aliases(Some(&token)).pop() {
            // If this fails, the next call finds the old replica ejected and moves in the same way.
            drop(Box::pin(store.replace_alias(alias)).await);
        }
    }

    /// The key and the replica that new ids are sealed with, in a form that can be stored: an empty id, sealed.
    pub(super) fn affinity_token(&self, sealer: Sealer<'_>, replica: ReplicaTag) -> String {
        let stamp = self.affinity.stamp().unwrap_or_else(|| sealer.keys.stamp(replica));
        sealer.keys.seal(stamp, &self.owner, &sealer.agent.name, IdKind::Task, "")
    }

    /// The ids of the call that registered a webhook. `task` is the agent's id of the task that it has since been bound to.
    pub(super) fn of_webhook(sealer: Sealer<'_>, registration: &Registration, task: Option<&str>) -> Self {
        let Registration { owner, affinity_token: token, .. } = registration;
        let mut ids = Self::of_owner(sealer, owner);
        let opened = sealer.keys.open(owner, &sealer.agent.name, IdKind::Task, token);
        ids.affinity = ReplicaAffinity::of_seal(opened.map(|(_, stamp)| stamp));
        strip_seal(token).into_iter().for_each(|(_, replica)| ids.place(sealer, replica));
        let task = registration.task.clone().or_else(|| Some(ids.seal(sealer, IdKind::Task, task?)));
        Self { mapped: MappedIds { task, context: registration.context.clone() }, ..ids }
    }

    /// Whether the reply's ids are those that are already known, as they are in most of a stream.
    fn knows(&self, reply: &Reply<'_>) -> bool {
        let same = |known: &Option<MappedId>, id: Option<&str>| {
            id.is_none_or(|id| known.as_ref().is_some_and(|known| known.upstream == id))
        };
        same(&self.mapped.task, reply.task().as_deref())
            && same(&self.mapped.context, reply.context().as_deref())
    }

    /// Seals the ids that a reply brings. One about another task than the call's is refused.
    pub(super) async fn learn(
        &mut self,
        sealer: Sealer<'_>,
        store: &Store,
        reply: &Reply<'_>,
    ) -> Result<(), Refusal> {
        if let Some(task) =
            self.mapped.task.as_mut().filter(|task| self.from_index && is_alias(&task.upstream))
            && let Some(written) = Box::pin(store.written(self.owner_key, &task.upstream)).await
        {
            task.public = written;
        }
        if self.knows(reply) {
            return Ok(());
        }
        match (&self.mapped.task, reply.task()) {
            (Some(known), Some(task)) if known.upstream != task => {
                return Err(
                    Reason::InvalidReply.because("the reply is about another task than the one asked for")
                );
            }
            (None, Some(task)) => self.mapped.task = Some(self.seal(sealer, IdKind::Task, &task)),
            _ => {}
        }
        let known = self.mapped.context.as_ref();
        if let Some(context) =
            reply.context().filter(|context| known.is_none_or(|known| known.upstream != *context))
        {
            let written = match self.reach == Reach::Own && is_alias(&context) {
                true => Box::pin(store.written(self.owner_key, &context)).await,
                false => None,
            };
            self.mapped.context = Some(match written {
                Some(shown) => MappedId { upstream: context.into_owned(), public: shown },
                None => self.seal(sealer, IdKind::Context, &context),
            });
        }
        Ok(())
    }

    fn seal(&self, sealer: Sealer<'_>, kind: IdKind, id: &str) -> MappedId {
        let shown = match self.affinity.stamp().filter(|_| self.reach == Reach::Own) {
            Some(stamp) => sealer.keys.seal(stamp, &self.owner, &sealer.agent.name, kind, id),
            None => id.to_owned(),
        };
        MappedId { upstream: id.to_owned(), public: shown }
    }

    /// Puts the caller's ids into a reply whose ids have been learnt.
    pub(super) fn show(&self, sealer: Sealer<'_>, reply: &mut Reply<'_>) {
        if self.reach == Reach::LeftToAgent {
            return;
        }
        reply.show_ids(&self.mapped, |id, from_caller| {
            let cited = self.references.binary_search_by(|known| known.upstream.as_str().cmp(id)).ok();
            let known = cited.and_then(|at| self.references.get(at)).or(self
                .mapped
                .task
                .as_ref()
                .filter(|task| task.upstream == id));
            // A caller's references were checked on the way in. The agent's own could name any task.
            known
                .map(|known| known.public.clone())
                .or_else(|| from_caller.then(|| self.seal(sealer, IdKind::Task, id).public))
        });
    }

    /// Puts the caller's ids into an error message that quotes the call's own.
    pub(super) fn show_in(&self, text: &str) -> String {
        let mut ids: Vec<&MappedId> = self.mapped.task.iter().chain(&self.mapped.context).collect();
        ids.extend(self.references.iter().take(MAX_QUOTED_REFERENCES));
        let in_id = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        let (mut shown, mut rest, mut inside_word) = (String::new(), text, false);
        while let Some(next) = rest.chars().next() {
            // An id such as `1` must not be found inside a longer word.
            let quoted = ids.iter().filter(|_| !inside_word).find_map(|id| {
                Some((
                    id,
                    rest.strip_prefix(&id.upstream)
                        .filter(|after| !id.upstream.is_empty() && !after.starts_with(in_id))?,
                ))
            });
            match quoted {
                Some((id, _)) => shown.push_str(&id.public),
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
