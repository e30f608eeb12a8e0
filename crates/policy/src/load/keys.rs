//! Every key of the policy file, with the description that editors show.

use super::grammar::Key;
use super::grammar::Shape::{
    self, Any, Count, Delay, Duration, Either, Flag, List, Named, Rate, Secret, Section, Several, Size, Text,
    Word,
};
use crate::Limits;

const TEXTS: Shape = Several(&Text);
const REPLY_PARTS: Shape = List(&Word(&["progress", "history", "metadata"]));
const MODE: Key = Key::optional(
    "mode",
    Word(&["enforce", "observe"]),
    "`observe` records what would be refused, and lets it through.",
);
const CA: Key =
    Key::optional("ca", Text, "A PEM file with a private authority for the server's certificate.");
const CERT: Key = Key::required("cert", Text, "A PEM file with the certificate chain.");
const KEY: Key = Key::required("key", Text, "A PEM file with the private key.");
const CLIENT_ID: Key = Key::required("client_id", Text, "The gateway's client id.");
const CLIENT_SECRET: Key = Key::required("client_secret", Secret, "The gateway's client secret.");
const OWNER: Key = Key::optional(
    "owner",
    Word(&["principal", "caller"]),
    "`caller` shares tasks among all principals of a caller.",
);

#[rustfmt::skip]
pub(super) const POLICY: &[Key] = &[
    Key::required("version", Count, "The version of this file's format: `version: 1`."),
    Key::optional("include", List(&Text), "Files, or globs of files, with more issuers, callers, agents, rules, rate limits and tests."),
    Key::required("listen", Section(LISTEN), "The main port, as in `listen: { address: 127.0.0.1:8080 }`."),
    Key::optional("admin", Section(ADMIN), "The port for probes, metrics and the console. Without it there is none."),
    Key::optional("workers", Count, "Worker threads. Default: one per core."),
    Key::optional("state", Section(STATE), "Where tasks, quotas and webhooks are kept. Default: the folder `state`."),
    Key::optional("signing_key", Several(&Either(&Text, &Secret)), "P-256 keys in PKCS#8 PEM; the first signs. Default: one made in `state.dir`."),
    Key::optional("secret_key", Several(&Secret), "Secrets of 32 bytes or more; the first seals ids. Default: one made in `state.dir`."),
    Key::optional("audit", Section(&[Key::optional("file", Text, "The audit log. Default: standard output.")]), "Where audit records go."),
    Key::optional("telemetry", Section(&[Key::optional("otlp", Section(OTLP), "A collector that takes OTLP over HTTP.")]), "Where traces go."),
    Key::optional("limits", Section(Limits::KEYS), "Bounds on time, size and number."),
    ISSUERS, CALLERS, AGENTS, RULES, RATE_LIMITS, TESTS,
];

/// What an included file may hold.
pub(super) const INCLUDED: &[Key] = &[
    Key::optional("version", Count, "The version of this file's format."),
    ISSUERS,
    CALLERS,
    AGENTS,
    RULES,
    RATE_LIMITS,
    TESTS,
];

const ISSUERS: Key = Key::optional("issuers", Named(&Section(ISSUER)), "Identity providers, by name.");
const CALLERS: Key = Key::optional("callers", Named(&Section(CALLER)), "Named sets of principals.");
const AGENTS: Key =
    Key::optional("agents", Named(&Section(AGENT)), "The agents behind the gateway, by name.");
const RULES: Key =
    Key::optional("rules", List(&Section(RULE)), "Who may do what. Deny wins, and order does not matter.");
const RATE_LIMITS: Key =
    Key::optional("rate_limits", List(&Section(RATE_LIMIT)), "Every entry that matches a call applies.");
const TESTS: Key =
    Key::optional("tests", List(&Section(TEST)), "Expectations that must hold for the policy to load.");

#[rustfmt::skip]
const LISTEN: &[Key] = &[
    Key::required("address", Text, "The address and port to listen on, such as `0.0.0.0:8443`."),
    Key::optional("public_url", Text, "The URL that callers use; cards are built from it. Default: made from `address`."),
    Key::optional("relay_url", Text, "The URL at which agents reach the gateway with notifications. Default: `public_url`."),
    Key::optional("tls", Either(&Word(&["external"]), &Section(TLS)), "The gateway's certificate, or `external` if a mesh or balancer ends TLS."),
    Key::optional("cors", Section(&[Key::required("origins", TEXTS, "Origins of the pages that may call.")]), "Browser access. Default: off."),
    Key::optional("trusted_proxies", List(&Text), "Addresses or networks whose `X-Forwarded-For` is believed."),
];

const TLS: &[Key] = &[
    CERT,
    KEY,
    Key::optional("client_ca", TEXTS, "PEM files with the authorities for callers' certificates."),
    Key::optional("crl", List(&Text), "PEM files with revocation lists for callers' certificates."),
];

const ADMIN: &[Key] = &[
    Key::required("address", Text, "The address and port to listen on, such as `127.0.0.1:9901`."),
    Key::optional("token", Secret, "A token that opens the console beyond loopback."),
];

const STATE: &[Key] = &[
    Key::optional("dir", Text, "The folder of the embedded store."),
    Key::optional("redis", Text, "The URL of a Redis or Valkey that replicas share; `rediss://` uses TLS."),
    Key::optional("password", Secret, "The password for Redis."),
    CA,
];

#[rustfmt::skip]
const OTLP: &[Key] = &[
    Key::required("endpoint", Text, "The collector's base URL, such as `http://collector:4318`."),
    Key::optional("headers", Named(&Secret), "Headers for every export."),
    CA,
    Key::optional("sample", Text, "The share of calls to trace, from 0 to 1. Default: 1."),
    Key::optional("service_name", Text, "The `service.name` of the spans. Default: `a2a-gate`."),
];

#[rustfmt::skip]
const ISSUER: &[Key] = &[
    Key::required("issuer", Text, "The exact `iss` of its tokens. Keys are discovered from this URL unless they are named."),
    Key::required("audience", TEXTS, "A token's `aud` must hold one of these."),
    Key::optional("audience_claim", Text, "The claim that takes the place of `aud`, such as `client_id` for Cognito. Default: `aud`."),
    Key::optional("jwks_file", Text, "A file with its public keys."),
    Key::optional("jwks_url", Text, "The URL of its public keys."),
    CA,
    Key::optional("subject_claim", Text, "The claim that names the principal. Default: `sub`."),
    Key::optional("clock_skew", Delay, "How far its clock may differ from ours. Default: 30s."),
    Key::optional("refresh", Duration, "Time between fetches of its keys. Default: 5m."),
    Key::optional("max_stale", Duration, "Time for which the last good keys serve through an outage. Default: 24h."),
    Key::optional("require_binding", Flag, "Accept only DPoP or certificate-bound tokens."),
    Key::optional("introspection", Section(&[
        Key::optional("url", Text, "The endpoint. Default: discovered."),
        CLIENT_ID,
        CLIENT_SECRET,
        Key::optional("cache", Delay, "Time for which an answer is reused. Default: 30s."),
    ]), "Accept its opaque tokens, by asking it about them (RFC 7662)."),
    Key::optional("revoked", Section(&[
        Key::optional("subjects", List(&Text), "Subjects whose tokens are refused; `*` is a wildcard."),
        Key::optional("token_ids", List(&Text), "Values of `jti` that are refused; `*` is a wildcard."),
    ]), "Tokens that are refused although they verify."),
];

#[rustfmt::skip]
const CALLER: &[Key] = &[
    Key::optional("jwt", Section(&[
        Key::required("issuer", Text, "The name of an entry of `issuers`."),
        Key::optional("subject", TEXTS, "The subject must be one of these; `*` is a wildcard."),
        Key::optional("claims", Named(&TEXTS), "Each claim must have one of its values; `*` is a wildcard. Dots reach nested claims."),
        Key::optional("scopes", TEXTS, "The token must have all of these."),
    ]), "Tokens that belong to this caller."),
    Key::optional("api_key", Several(&Section(&[
        Key::required("sha256", Text, "The key's SHA-256 digest, as `a2a-gate key` prints it."),
        Key::optional("expires", Text, "When it stops working: a date (at its start, in UTC) or a time with an offset."),
    ])), "API keys that belong to this caller."),
    Key::optional("mtls", Section(&[
        Key::optional("uri", TEXTS, "URI names; `*` is a wildcard."),
        Key::optional("dns", TEXTS, "DNS names; `*` is a wildcard."),
    ]), "Client certificates that belong to this caller."),
    Key::optional("on_behalf_of", Section(&[
        Key::optional("header", Text, "A header that names the end user."),
        Key::optional("claim", Text, "A claim that names the end user."),
    ]), "Splits a trusted service into one principal per end user."),
    Key::optional("hide", REPLY_PARTS, "What this caller never sees of any agent's replies."),
    Key::optional("webhooks", Section(&[Key::required("allow", List(&Text), "Origins.")]), "Narrows each agent's `webhooks.allow` for this caller."),
    OWNER,
];

#[rustfmt::skip]
const AGENT: &[Key] = &[
    Key::required("url", TEXTS, "The URL below which its card is. A list names replicas."),
    Key::optional("path", Text, "Where it is mounted. Default: `/agents/NAME`, or `/` with `host`."),
    Key::optional("host", Text, "The only host name on which it is mounted."),
    Key::optional("card_url", Text, "Where its card is, if not at a well-known name."),
    Key::optional("grpc_url", TEXTS, "Where it serves gRPC: one URL for each replica."),
    Key::optional("endpoints", Section(&[
        Key::optional("jsonrpc", Text, "The path of its JSON-RPC endpoint."),
        Key::optional("rest", Text, "The path below which it serves HTTP+JSON."),
    ]), "Paths that replace those in its card."),
    Key::optional("protocol", TEXTS, "The versions of A2A that it speaks: 0.1, 0.2, 0.3 or 1.0. Default: read from its card."),
    Key::optional("tenant", Text, "The tenant that every call to it carries."),
    CA,
    Key::optional("credential", Either(&Word(&["caller"]), &Section(CREDENTIAL)), "What the gateway shows it, or `caller` to pass on the caller's own."),
    Key::optional("identity", Word(&["signed", "none"]), "`none` withholds `X-Gate-Caller` and `X-Gate-Identity`."),
    Key::optional("forward_headers", List(&Text), "Headers of the caller's that it gets."),
    Key::optional("local_links", Flag, "Whether a request may link to `file:` URLs, and to loopback and link-local hosts."),
    Key::optional("timeout", Duration, "Time for it to start a reply. Default: `limits.response_timeout`."),
    Key::optional("unicode", Word(&["strip", "strict", "reject"]), "What happens to hidden characters. Default: `strip`."),
    Key::optional("ownership", Word(&["gateway", "agent"]), "`agent` leaves ids and lists alone, for an agent that separates its users itself."),
    OWNER,
    Key::optional("webhooks", Section(&[
        Key::required("allow", List(&Either(&Text, &Section(&[
            Key::required("origin", Text, "The origin."),
            Key::optional("private", Flag, "It may resolve to a private, loopback or link-local address."),
        ]))), "Origins, such as `https://*.hooks.example.com`."),
    ]), "Where its notifications may go. Without it, push is off."),
    Key::optional("extension_methods", List(&Text), "JSON-RPC methods beyond the protocol's, which rules may allow by name."),
    Key::optional("card", Section(&[
        Key::optional("keys", Text, "A JWKS file with keys of which one must have signed the card."),
        Key::optional("sha256", TEXTS, "Digests of the approved cards."),
    ]), "What its card must satisfy."),
    Key::optional("input", Section(CONTRACT), "The contract for what callers send."),
    Key::optional("follow_up", Section(CONTRACT), "The contract that replaces `input` for messages that continue a task."),
    Key::optional("artifacts", List(&Section(ARTIFACT)), "The artifacts that it may return."),
    Key::optional("unmatched", Word(&["fail", "drop"]), "What happens to an artifact that matches no entry. Default: `fail`."),
    Key::optional("expose", REPLY_PARTS, "What callers see besides artifacts. Default: nothing with enforced `artifacts`, else everything."),
    Key::optional("drop_parts", List(&Section(&[
        Key::required("metadata", Named(&Any), "Entries that the part's metadata must all have."),
        Key::optional("everywhere", Flag, "Also remove it from the status message of a paused or failed task."),
    ])), "Parts that are removed before anything is judged."),
];

#[rustfmt::skip]
const CREDENTIAL: &[Key] = &[
    Key::optional("bearer", Secret, "A secret for `Authorization: Bearer`."),
    Key::optional("header", Section(&[
        Key::required("name", Text, "The header's name."),
        Key::required("value", Secret, "Its value."),
    ]), "A secret in a header."),
    Key::optional("oauth", Section(OAUTH), "A token from the OAuth client credentials grant."),
    Key::optional("exchange", Section(OAUTH), "A token exchanged for the caller's (RFC 8693)."),
    Key::optional("mtls", Section(&[CERT, KEY]), "A client certificate. It may go with one of the others."),
];

#[rustfmt::skip]
const OAUTH: &[Key] = &[
    Key::required("token_url", Text, "The token endpoint."),
    CLIENT_ID,
    CLIENT_SECRET,
    Key::optional("client_auth", Word(&["basic", "post"]), "How the id and secret are sent. Default: `basic`."),
    Key::optional("scopes", List(&Text), "Scopes to ask for."),
    Key::optional("audience", Text, "The `audience` parameter."),
    Key::optional("resource", Text, "The `resource` parameter."),
    CA,
];

const SCHEMA: Key = Key::optional("schema", Text, "A JSON Schema file, in JSON or YAML.");
const MEDIA_TYPES: Key = Key::optional(
    "media_types",
    List(&Text),
    "Types that pass as they are, such as `text/plain` or `image/*`.",
);
const MAX_SIZE: Key = Key::optional("max_size", Size, "The most that the parts may hold together.");
const FILE_HOSTS: Key =
    Key::optional("file_hosts", TEXTS, "Hosts or origins on which linked files may be. Default: any.");
const KEEP: Key = Key::optional(
    "keep",
    TEXTS,
    "Patterns for the names of metadata entries and unknown members that pass beside a schema.",
);
const CONTRACT: &[Key] = &[SCHEMA, MEDIA_TYPES, MAX_SIZE, FILE_HOSTS, KEEP, MODE];

#[rustfmt::skip]
const ARTIFACT: &[Key] = &[
    Key::optional("name", Text, "The artifact's name; `*` is a wildcard. Default: any artifact."),
    Key::optional("required", Flag, "A completed task must have such an artifact."),
    SCHEMA, MEDIA_TYPES, MAX_SIZE, FILE_HOSTS, MODE,
];

#[rustfmt::skip]
const RULE: &[Key] = &[
    Key::optional("name", Text, "The name in audit records. Default: its file and line."),
    Key::required("callers", TEXTS, "Names of callers; `\"*\"` is a wildcard."),
    Key::required("agents", TEXTS, "Names of agents; `\"*\"` is a wildcard."),
    Key::optional("allow", TEXTS, "card, extended_card, send, get, list, cancel, subscribe, push, all, or an extension method."),
    Key::optional("deny", TEXTS, "As for `allow`. Here `all` takes in extension methods too."),
    Key::optional("any_task", Flag, "The allowed calls may name anyone's task."),
    Key::optional("show_skills", List(&Text), "The only skills that these callers see in the card."),
    Key::optional("require_skill", Flag, "A send must declare one of `show_skills` in `message.metadata.skillId`."),
    MODE,
];

#[rustfmt::skip]
const RATE_LIMIT: &[Key] = &[
    Key::optional("name", Text, "The name in audit records. Default: its file and line."),
    Key::optional("callers", TEXTS, "Names of callers. Default: all."),
    Key::optional("except", List(&Text), "Callers that are exempt."),
    Key::optional("agents", TEXTS, "Names of agents. Default: all."),
    Key::optional("operations", TEXTS, "Operations or extension methods. Default: all."),
    Key::required("rate", Rate, "Calls in a period, such as `60/min`."),
    Key::optional("burst", Count, "Calls that may come at once. Default: the number in `rate`."),
    Key::optional("per", Word(&["principal", "caller", "agent"]), "Who shares a bucket. Default: `principal`."),
    MODE,
];

#[rustfmt::skip]
const TEST: &[Key] = &[
    Key::optional("name", Text, "A name for messages."),
    Key::optional("caller", TEXTS, "The caller, or all the callers that one principal is in."),
    Key::optional("claims", Named(&Any), "The claims of a sample token, instead of `caller`."),
    Key::optional("issuer", Text, "The name of the sample token's issuer, if there are several."),
    Key::required("agent", Text, "The agent."),
    Key::optional("operation", TEXTS, "Operations or extension methods, each of which is tried."),
    Key::optional("artifact", Section(&[
        Key::optional("name", Text, "Its name."),
        Key::optional("data", Any, "A data part."),
        Key::optional("data_file", Text, "A JSON or YAML file with a data part."),
        Key::optional("text", Text, "A text part."),
        Key::optional("url", Text, "A linked file."),
        Key::optional("media_type", Text, "The part's declared type."),
    ]), "A sample artifact of one part, instead of a caller and an operation."),
    Key::required("expect", Word(&["allow", "deny"]), "The outcome: `allow` or `deny`."),
];
