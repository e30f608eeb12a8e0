//! Writes the card that one caller sees.

use serde_json::{Value, json};

use super::{CanonicalForm, Capabilities, Card, Extension, Security, Skill};
use crate::{Binding, Dialect, Version};

/// What one caller is told about reaching an agent through the gateway.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    /// The name to show.
    pub name: &'a str,
    /// The agent's mount, with no final slash.
    pub url: &'a str,
    /// The `host:port` for gRPC.
    pub authority: &'a str,
    /// The tenant that routes a 1.0 gRPC call to this agent.
    pub grpc_tenant: &'a str,
    /// The dialects that work end to end, the preferred one first.
    pub dialects: &'a [Dialect],
    /// The capabilities that the caller may use.
    pub capabilities: Capabilities,
    /// The skills that the caller may see.
    pub skills: &'a [&'a Skill],
    /// The gateway's security schemes.
    pub security: &'a Security,
    /// Leaves out `securityRequirements`, which the Go SDK cannot read in the specification's form.
    pub omits_requirements: bool,
}

/// Which version's fields a card has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// 1.0.
    Current,
    /// 1.0 and 0.3 at once.
    Hybrid,
    /// 0.3.
    Old,
    /// 0.3 with its schemes in both spellings, since REST clients differ on which they read.
    OldRest,
    /// 0.3 as ProtoJSON, for gRPC.
    OldProto,
    /// 0.1.
    Oldest,
}

impl Layout {
    /// The layout of the public card of an agent that serves `dialects`. Strict 1.0 clients refuse
    /// 0.3's fields, so a hybrid is only for an agent that serves both.
    pub fn public(dialects: &[Dialect]) -> Self {
        let serves = |version| dialects.iter().any(|dialect| dialect.version == version);
        match (serves(Version::V1_0), serves(Version::V0_3)) {
            (true, true) => Self::Hybrid,
            (false, true) => Self::Old,
            (false, false) if serves(Version::V0_1) => Self::Oldest,
            (_, false) => Self::Current,
        }
    }

    /// The layout of an extended card asked for in `dialect`.
    pub fn extended(dialect: Dialect) -> Self {
        match (dialect.version, dialect.binding) {
            (Version::V1_0, _) => Self::Current,
            (Version::V0_3, Binding::Grpc) => Self::OldProto,
            (Version::V0_3, Binding::Rest) => Self::OldRest,
            (Version::V0_3, Binding::JsonRpc) => Self::Old,
            (Version::V0_1, _) => Self::Oldest,
        }
    }

    /// The forms to sign, so that each SDK that reads this layout finds a signature to verify.
    pub fn signed_forms(self) -> &'static [CanonicalForm] {
        match self {
            Self::Current => &[CanonicalForm::Current],
            Self::Hybrid => &[CanonicalForm::Current, CanonicalForm::Old],
            Self::Old | Self::OldRest | Self::OldProto => &[CanonicalForm::Old, CanonicalForm::Current],
            Self::Oldest => &[CanonicalForm::Whole],
        }
    }
}

impl View<'_> {
    /// `card` as this view shows it, unsigned.
    ///
    /// Required fields are never left empty where something can stand in, because the specification
    /// signs an empty required field and the SDKs do not.
    pub fn write(&self, card: &Card, layout: Layout) -> Value {
        let current = matches!(layout, Layout::Current | Layout::Hybrid);
        let flat = matches!(layout, Layout::Hybrid | Layout::Old | Layout::OldRest);
        let old = flat || layout == Layout::OldProto;
        let oldest = layout == Layout::Oldest;

        let of_0_3 = || self.dialects.iter().copied().filter(|dialect| dialect.version == Version::V0_3);
        let preferred = of_0_3().next().filter(|_| old);
        let additional =
            |dialect: Dialect| json!({ "url": self.url_of(dialect), "transport": dialect.binding.as_str() });
        let provider = card.provider.as_ref().map(|provider| {
            json!({ "organization": provider.organization, "url": provider.url.as_deref().unwrap_or(self.url) })
        });
        let extensions = card.extensions.iter().map(extension).collect::<Vec<_>>();
        let capabilities = object([
            ("streaming", Some(self.capabilities.streaming.into())),
            ("pushNotifications", Some(self.capabilities.push.into())),
            ("extendedAgentCard", current.then(|| self.capabilities.extended.into())),
            ("extensions", (!oldest && !extensions.is_empty()).then(|| extensions.into())),
        ]);
        let security = self.security;
        let url = preferred.map(|dialect| self.url_of(dialect)).or(oldest.then_some(self.url));
        object([
            ("name", Some(self.name.into())),
            ("description", Some(or(&card.description, self.name))),
            ("version", Some(or(&card.version, "unknown"))),
            (
                "supportedInterfaces",
                current.then(|| self.dialects.iter().map(|it| self.interface(*it)).collect()),
            ),
            ("url", url.map(Value::from)),
            ("protocolVersion", old.then(|| "0.3.0".into())),
            ("preferredTransport", preferred.map(|dialect| dialect.binding.as_str().into())),
            ("additionalInterfaces", old.then(|| of_0_3().map(additional).collect())),
            ("provider", provider),
            ("documentationUrl", card.documentation_url.as_deref().map(Value::from)),
            // The 0.3 SDK for Python loses the icon in gRPC, and would then find no signature valid.
            ("iconUrl", card.icon_url.as_deref().filter(|_| current || flat).map(Value::from)),
            ("capabilities", Some(capabilities)),
            ("supportsAuthenticatedExtendedCard", (old && self.capabilities.extended).then_some(true.into())),
            ("securitySchemes", (!oldest).then(|| security.schemes(layout != Layout::Old, flat))),
            (
                "securityRequirements",
                (current && !self.omits_requirements).then(|| security.wrapped_requirements()),
            ),
            (
                "security",
                old.then(
                    || if flat { security.flat_requirements() } else { security.wrapped_requirements() },
                ),
            ),
            ("authentication", oldest.then(|| security.authentication())),
            ("defaultInputModes", Some(list(&card.input_modes).unwrap_or_else(|| json!(["text/plain"])))),
            ("defaultOutputModes", Some(list(&card.output_modes).unwrap_or_else(|| json!(["text/plain"])))),
            ("skills", Some(self.skills.iter().copied().map(skill).collect())),
        ])
    }

    fn url_of(&self, dialect: Dialect) -> &str {
        if dialect.binding == Binding::Grpc { self.authority } else { self.url }
    }

    fn interface(&self, dialect: Dialect) -> Value {
        let routed_by_tenant = dialect == Dialect::new(Version::V1_0, Binding::Grpc);
        object([
            ("url", Some(self.url_of(dialect).into())),
            ("protocolBinding", Some(dialect.binding.as_str().into())),
            ("protocolVersion", Some(dialect.version.as_str().into())),
            ("tenant", routed_by_tenant.then(|| self.grpc_tenant.into())),
        ])
    }
}

fn skill(skill: &Skill) -> Value {
    let name = if skill.name.is_empty() { &skill.id } else { &skill.name };
    object([
        ("id", Some(skill.id.as_str().into())),
        ("name", Some(name.as_str().into())),
        ("description", Some(or(&skill.description, name))),
        ("tags", Some(list(&skill.tags).unwrap_or_else(|| json!([skill.id])))),
        ("examples", list(&skill.examples)),
        ("inputModes", list(&skill.input_modes)),
        ("outputModes", list(&skill.output_modes)),
    ])
}

fn extension(extension: &Extension) -> Value {
    object([
        ("uri", Some(extension.uri.as_str().into())),
        ("description", (!extension.description.is_empty()).then(|| extension.description.as_str().into())),
        ("required", Some(extension.required.into())),
        ("params", (!extension.params.is_empty()).then(|| extension.params.clone().into())),
    ])
}

fn object<const N: usize>(members: [(&str, Option<Value>); N]) -> Value {
    members.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn list(texts: &[String]) -> Option<Value> {
    (!texts.is_empty()).then(|| texts.into())
}

fn or(text: &str, fallback: &str) -> Value {
    if text.is_empty() { fallback } else { text }.into()
}
