//! Push notification configs, as callers send them and as agents read them back.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Decoder, Field, Type, field, required};
use crate::Refusal;
use crate::dialect::JsonFlavor;
use crate::json::{Document, Kind, New, NodeId};

/// Where a caller wants its notifications, and what they must carry.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WebhookConfig {
    /// The caller's URL.
    pub url: String,
    /// Sent back as `X-A2A-Notification-Token`.
    pub token: Option<String>,
    /// Sent back as `Authorization`.
    pub authentication: Option<Authentication>,
}

/// The credential that a webhook asks for.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Authentication {
    /// HTTP authentication schemes. 1.0 has one, and older versions a list.
    pub schemes: Vec<String>,
    /// The credential.
    pub credentials: Option<String>,
}

impl fmt::Debug for WebhookConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebhookConfig").finish_non_exhaustive()
    }
}

/// A config inside a document.
#[derive(Debug)]
pub(crate) struct Webhook {
    pub(crate) node: NodeId,
    pub(crate) id: Option<NodeId>,
    pub(crate) task: Option<NodeId>,
    pub(crate) tenant: Option<NodeId>,
    pub(crate) config: WebhookConfig,
    flavor: JsonFlavor,
}

const CONFIG: [Field; 6] = [
    field("id", Type::Id),
    field("taskId", Type::Id),
    field("tenant", Type::Id),
    field("url", Type::Exact),
    field("token", Type::Exact),
    field("authentication", Type::Object),
];

const AUTHENTICATION: [Field; 3] =
    [field("scheme", Type::Id), field("schemes", Type::Names), field("credentials", Type::Exact)];

pub(crate) fn decode_webhook(decoder: &mut Decoder<'_, '_>, node: NodeId) -> Result<Webhook, Refusal> {
    let [id, task, tenant, url, token, authentication] = decoder.read(node, "a webhook", &CONFIG)?;
    let authentication = match authentication {
        Some(object) => {
            let [scheme, list, credentials] = decoder.read(object, "`authentication`", &AUTHENTICATION)?;
            let names =
                scheme.into_iter().chain(list.into_iter().flat_map(|list| decoder.doc.children(list)));
            let schemes = names.filter_map(|name| owned_text(decoder, Some(name))).collect();
            Some(Authentication { schemes, credentials: owned_text(decoder, credentials) })
        }
        None => None,
    };
    let url = decoder.doc.text(required(url, "url")?).into_owned();
    let config = WebhookConfig { url, token: owned_text(decoder, token), authentication };
    Ok(Webhook { node, id, task, tenant, config, flavor: decoder.flavor })
}

pub(crate) fn owned_text(decoder: &Decoder<'_, '_>, node: Option<NodeId>) -> Option<String> {
    node.map(|node| decoder.doc.text(node).into_owned())
}

impl Webhook {
    /// Replaces the URL, token and credential.
    pub(crate) fn replace(&self, doc: &mut Document<'_>, config: &WebhookConfig) {
        for key in ["token", "authentication"] {
            if let Some(member) = doc.member(self.node, key) {
                doc.remove(member);
            }
        }
        doc.put(self.node, "url", New::Text(&config.url));
        if let Some(token) = &config.token {
            doc.put(self.node, "token", New::Text(token));
        }
        if let Some(Authentication { schemes, credentials }) = &config.authentication {
            let mut object = serde_json::Map::new();
            match self.flavor {
                JsonFlavor::V1 => {
                    object.extend(schemes.first().map(|scheme| ("scheme".into(), json!(scheme))))
                }
                JsonFlavor::V03JsonRpc | JsonFlavor::V03Proto | JsonFlavor::V01 => {
                    object.extend([("schemes".into(), json!(schemes))])
                }
            }
            object.extend(credentials.as_ref().map(|credentials| ("credentials".into(), json!(credentials))));
            doc.put(self.node, "authentication", New::Json(Kind::Object, &json!(object).to_string()));
        }
    }
}
