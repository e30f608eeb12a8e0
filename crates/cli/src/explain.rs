//! `explain` and `diff`: questions about policies that are not running.

use std::io::Write;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::SystemTime;

use gate_policy::{Details, Diff, Mode, SampleMessage, Who, load, parse_time};
use serde_json::{Map, Value};

use crate::{Failure, Format};

#[derive(clap::Args)]
pub(crate) struct Question {
    /// The policy file
    policy: PathBuf,
    /// The caller. Repeat it for a principal that is in several
    #[arg(
        long = "caller",
        value_name = "NAME",
        required_unless_present = "claims",
        conflicts_with = "claims"
    )]
    callers: Vec<String>,
    /// The claims of a sample token, as a JSON object
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Map<String, Value>>(text))]
    claims: Option<Map<String, Value>>,
    /// The name of the sample token's issuer, if the policy has several
    #[arg(long, value_name = "NAME", conflicts_with = "callers")]
    issuer: Option<String>,
    /// The agent
    #[arg(long, value_name = "NAME")]
    agent: String,
    /// The operation or extension method
    #[arg(long, value_name = "NAME", default_value = "send")]
    operation: String,
    /// The message of a send: a text, JSON data, or a JSON object of `text`, `data` and `metadata`
    #[arg(long, value_name = "MESSAGE")]
    message: Option<String>,
    /// The time of the call, such as 2027-03-01T09:00:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<SystemTime>,
    /// The IP address that the call comes from
    #[arg(long, value_name = "ADDRESS")]
    client: Option<IpAddr>,
    /// An agent that the call comes through. Repeat it, in order, for a longer chain
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    via: Vec<String>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub(crate) fn explain(question: Question, out: &mut impl Write) -> Result<(), Failure> {
    let who = match question.claims {
        Some(claims) => Who::Token { issuer: question.issuer, claims },
        None => Who::Callers(question.callers),
    };
    let message = question.message.as_deref().map(SampleMessage::parse);
    let details = Details { via: question.via, message, at: question.at, client: question.client };
    let policy = load(&question.policy, Mode::Check)?;
    let explanation =
        gate_policy::explain_call(&policy, &who, &question.agent, &question.operation, &details)?;
    question.format.write(out, &explanation, &explanation)
}

#[derive(clap::Args)]
pub(crate) struct Comparison {
    /// The policy as it is
    old: PathBuf,
    /// The policy as it would be
    new: PathBuf,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub(crate) fn diff(comparison: &Comparison, out: &mut impl Write) -> Result<(), Failure> {
    let diff = Diff::between(&load(&comparison.old, Mode::Check)?, &load(&comparison.new, Mode::Check)?);
    comparison.format.write(out, &diff, &diff)
}
