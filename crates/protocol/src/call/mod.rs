//! A caller's request, decoded from any dialect.

mod envelope;
mod list;
mod params;
pub(crate) mod rest;

use std::borrow::Cow;

use bytes::Bytes;

pub(crate) use envelope::STAND_IN_ID;
pub use list::ListQuery;
pub use rest::{RestPath, Route, check_path};

use crate::decode::{Decoder, Message, Subject, WebhookConfig, owned_text, rewrite_list};
use crate::json::{Document, JsonLimits, Kind, New, NodeId, parse_message};
use crate::{Binding, Dialect, Method, Reason, Refusal, Repairs, ReplyFormat, Version};
use envelope::decode_envelope;
use params::decode_params;

/// One request. Checks read and rewrite it through these methods, whatever its dialect.
#[derive(Debug)]
pub struct Call<'s> {
    pub(crate) doc: Document<'s>,
    dialect: Dialect,
    method: Method,
    verb: http::Method,
    extension: Option<String>,
    pub(crate) params: NodeId,
    pub(crate) subject: Subject,
    /// The tenant that the caller wrote, in the path or the parameters.
    tenant: Option<String>,
    context: Option<NodeId>,
    message: Option<Message>,
    list: Option<ListQuery>,
    extras: Extras,
    repairs: Repairs,
    has_tags: bool,
    caller_names_task: bool,
}

/// What a request carries beside its parts and its ids.
#[derive(Debug)]
pub struct Extras {
    /// Each `metadata` object, each member that A2A does not define there, and `extensions`.
    pub members: Vec<NodeId>,
    /// The message's list of extensions.
    pub extensions: Option<NodeId>,
    /// The lists of accepted output modes: the configuration's, and 0.1's among the parameters.
    pub output_modes: [Option<NodeId>; 2],
}

/// What an HTTP request says about its call before the body is read.
#[derive(Debug)]
pub enum Target {
    /// The body is a JSON-RPC request, in the `A2A-Version` that came with it.
    JsonRpc(Result<Version, Refusal>),
    /// The path names the method, and the body holds its parameters.
    Rest(RestPath),
    /// Likewise, once the message has been transcoded to JSON.
    Grpc(Version, Method),
}

/// A request for the agent, built afresh from a [`Call`].
#[derive(Clone, Debug)]
pub struct Outgoing<Body = Bytes> {
    /// The HTTP method.
    pub verb: http::Method,
    /// What follows the endpoint's own path, query included. Only REST has any.
    pub path: Cow<'static, str>,
    /// The body, as JSON. For gRPC it is still to be transcoded.
    pub body: Body,
}

impl Outgoing<Cow<'_, [u8]>> {
    /// Lets a body that nothing has changed share the memory of `source`, which the call was parsed from.
    pub fn sharing(self, source: &Bytes) -> Outgoing {
        let within = source.as_ptr_range();
        let body = match self.body {
            Cow::Borrowed(json) if within.contains(&json.as_ptr()) => source.slice_ref(json),
            json => json.into_owned().into(),
        };
        Outgoing { verb: self.verb, path: self.path, body }
    }
}

impl<'s> Call<'s> {
    /// Parses a request, which may be one of the `extensions`. `format` learns how to answer it as soon as that is known, so that a
    /// refusal can echo the JSON-RPC id.
    pub fn parse(
        target: Target,
        extensions: &[String],
        json: &'s [u8],
        limits: JsonLimits,
        format: &mut ReplyFormat,
    ) -> Result<Self, Refusal> {
        let mut doc = parse_message(json, limits)?;
        let mut decoder = Decoder::new(&mut doc, format.dialect.flavor(), limits);
        let (mut subject, mut verb) = (Subject::default(), http::Method::POST);
        let (mut tenant, mut extension, mut params, mut unanswerable) = (None, None, NodeId::ROOT, None);
        let method = match target {
            Target::JsonRpc(version) => {
                let envelope = decode_envelope(&mut decoder, version, extensions, format)?;
                (params, extension, unanswerable) =
                    (envelope.params, envelope.extension, envelope.unanswerable);
                envelope.method
            }
            Target::Rest(path) => {
                format.dialect = Dialect::new(path.version, Binding::Rest);
                (subject, tenant, verb) = (Subject::new(path.task, path.config), path.tenant, path.verb);
                path.method
            }
            Target::Grpc(version, method) => {
                format.dialect = Dialect::new(version, Binding::Grpc);
                method
            }
        };
        format.method = Some(method);
        decoder.flavor = format.dialect.flavor();
        let params::Params { context, message, list, output_modes } =
            decode_params(&mut decoder, params, method, &mut subject)?;
        if let Some(written) = owned_text(&decoder, subject.tenant)
            && *tenant.get_or_insert_with(|| written.clone()) != written
        {
            return Err(Reason::InvalidParams.because("the tenant is given twice, with two values"));
        }
        if let Some(refusal) = unanswerable {
            return Err(refusal);
        }
        let extensions = message.as_ref().and_then(|message| message.extensions);
        let (repairs, has_tags) = (decoder.repairs, decoder.has_tags);
        let (dialect, extras) =
            (format.dialect, Extras { members: decoder.extras, extensions, output_modes });
        Ok(Self {
            doc,
            dialect,
            method,
            verb,
            extension,
            params,
            subject,
            tenant,
            context,
            message,
            list,
            extras,
            repairs,
            has_tags,
            caller_names_task: dialect.version == Version::V0_1,
        })
    }

    /// The gateway's own request for one task, and the format of its answer.
    pub fn lookup(
        dialect: Dialect,
        task: &str,
        history: Option<i32>,
        tenant: Option<&str>,
    ) -> Result<(Outgoing, ReplyFormat), Refusal> {
        let mut params = serde_json::Map::new();
        match dialect {
            Dialect { binding: Binding::Rest, .. } => None,
            Dialect { binding: Binding::Grpc, version: Version::V0_3 } => {
                params.insert("name".into(), format!("tasks/{task}").into())
            }
            _ => params.insert("id".into(), task.into()),
        };
        params.extend(history.map(|length| ("historyLength".into(), length.into())));
        let (target, json) = match dialect.binding {
            Binding::JsonRpc => {
                let method = Method::Get.rpc_name(dialect.version);
                let json =
                    serde_json::json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
                (Target::JsonRpc(Ok(dialect.version)), json)
            }
            Binding::Rest => (Target::Rest(RestPath::lookup(dialect.version, task)), params.into()),
            Binding::Grpc => (Target::Grpc(dialect.version, Method::Get), params.into()),
        };
        let (json, mut format) = (Bytes::from(json.to_string()), ReplyFormat::new(dialect));
        let outgoing = Call::parse(target, &[], &json, JsonLimits::default(), &mut format)?.encode(tenant)?;
        Ok((outgoing.sharing(&json), format))
    }

    /// The memory that the call takes beside its source.
    pub fn footprint(&self) -> usize {
        self.doc.footprint() + self.extras.members.capacity() * size_of::<NodeId>()
    }

    /// How the caller called, and so how the agent will be called.
    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// What is asked.
    pub fn method(&self) -> Method {
        self.method
    }

    /// The name of an extension method.
    pub fn extension(&self) -> Option<&str> {
        self.extension.as_deref()
    }

    /// The tenant that the caller wrote.
    pub fn tenant(&self) -> Option<&str> {
        self.tenant.as_deref()
    }

    /// The task that the call is about.
    pub fn task(&self) -> Option<&str> {
        self.subject.task.as_deref()
    }

    /// Whether the caller chooses the id of a new task, as in 0.1. An unknown id then starts a task.
    pub fn caller_names_task(&self) -> bool {
        self.caller_names_task
    }

    /// Says that the agent lets callers choose the ids of new tasks in every version.
    pub fn let_caller_name_task(&mut self) {
        self.caller_names_task = true;
    }

    /// What had to be put right to read the request.
    pub fn repairs(&self) -> Repairs {
        self.repairs
    }

    /// Whether the caller wrote a `kind` on its message or on any part.
    pub fn has_tags(&self) -> bool {
        self.has_tags
    }

    /// Rewrites the task id, wherever it stands.
    pub fn set_task(&mut self, task: &str) {
        self.subject.set_task(&mut self.doc, task);
    }

    /// The context that a message continues, or that a list is filtered by.
    pub fn context(&self) -> Option<Cow<'_, str>> {
        self.context.map(|context| self.doc.text(context))
    }

    /// The id of a send's message.
    pub fn message_id(&self) -> Option<Cow<'_, str>> {
        Some(self.doc.text(self.message.as_ref()?.id?))
    }

    /// Rewrites the context id.
    pub fn set_context(&mut self, context: &str) {
        if let Some(node) = self.context {
            self.doc.set(node, New::Text(context));
        }
    }

    /// Rewrites each of the message's `referenceTaskIds`, or drops it where `rewrite` gives none.
    pub fn rewrite_references(&mut self, rewrite: impl FnMut(&str) -> Option<String>) {
        rewrite_list(&mut self.doc, self.message.as_ref().and_then(|message| message.references), rewrite);
    }

    /// The message of a send, and the document that its parts lie in.
    pub fn message(&mut self) -> Option<(&mut Document<'s>, &mut Message)> {
        Some((&mut self.doc, self.message.as_mut()?))
    }

    /// Likewise, for a check that changes nothing.
    pub fn read_message(&self) -> Option<(&Document<'s>, &Message)> {
        Some((&self.doc, self.message.as_ref()?))
    }

    /// A number that changes whenever the request is edited.
    pub fn revision(&self) -> usize {
        self.doc.revision()
    }

    /// The request's extras, and the document that they lie in.
    pub fn extras(&mut self) -> (&mut Document<'s>, &Extras) {
        (&mut self.doc, &self.extras)
    }

    /// The whole request.
    pub fn document(&mut self) -> &mut Document<'s> {
        &mut self.doc
    }

    /// The skill that the message declares in `metadata.skillId`.
    pub fn declared_skill(&self) -> Option<Cow<'_, str>> {
        let skill = self.doc.member(self.message.as_ref()?.metadata?, "skillId")?;
        (self.doc.kind(skill) == Kind::Text).then(|| self.doc.text(skill))
    }

    /// The filters of a list.
    pub fn list_query(&self) -> Option<&ListQuery> {
        self.list.as_ref()
    }

    /// The webhook that the call registers, inline or by the create method.
    pub fn webhook(&self) -> Option<&WebhookConfig> {
        self.subject.webhook.as_ref().map(|webhook| &webhook.config)
    }

    /// Whether the call registers, reads or deletes a webhook.
    pub fn concerns_webhooks(&self) -> bool {
        self.webhook().is_some() || self.method.operation() == Some(crate::Operation::Push)
    }

    /// The id of the webhook that the call is about.
    pub fn webhook_id(&self) -> Option<&str> {
        self.subject.config.as_deref()
    }

    /// Points the webhook at `url`, and takes out the caller's token and credential.
    pub fn redirect_webhook(&mut self, url: String) {
        if let Some(webhook) = &self.subject.webhook {
            webhook.replace(&mut self.doc, &WebhookConfig { url, token: None, authentication: None });
        }
    }

    /// Writes the request for the agent. `tenant` replaces whatever tenant the caller wrote.
    pub fn encode(&mut self, tenant: Option<&str>) -> Result<Outgoing<Cow<'s, [u8]>>, Refusal> {
        let inline = self.subject.webhook.as_ref().and_then(|webhook| webhook.tenant);
        for written in self.subject.tenant.into_iter().chain(inline) {
            self.doc.remove(written);
        }
        let tenant = tenant.filter(|_| self.dialect.version == Version::V1_0);
        if let Some(tenant) = tenant.filter(|_| self.verb == http::Method::POST) {
            self.doc.put(self.params, "tenant", New::Text(tenant));
        }
        match self.dialect.binding {
            Binding::JsonRpc | Binding::Grpc => {
                Ok(Outgoing { verb: self.verb.clone(), path: "".into(), body: self.doc.whole() })
            }
            Binding::Rest => rest::encode(self, tenant),
        }
    }
}
