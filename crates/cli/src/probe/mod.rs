//! `probe`: tries one agent through a real gateway, and reports what the gateway made of it.

mod calls;
mod gateway;
mod outcome;
mod remedy;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use gate_policy::visible;
use gate_protocol::card::{Card, Site};
use gate_protocol::{Binding, Dialect, Method, Version};
use http::Request;
use serde_json::Value;

use self::calls::{Answer, Caller};
use self::gateway::Gateway;
use self::outcome::Outcome;
use crate::check::counted;
use crate::{Failure, extensions};

/// Added to the agent's `timeout`, so that the gateway's own refusal comes first but no stream runs for ever.
const EXTRA_TIME: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The policy file
    policy: PathBuf,
    /// The agent's name in the policy
    #[arg(long, value_name = "NAME")]
    agent: String,
    /// Also send this text, twice in each version and binding. The agent acts on it each time
    #[arg(long, value_name = "TEXT")]
    send: Option<String>,
}

pub(crate) fn run(options: &Options, out: &mut impl Write) -> Result<ExitCode, Failure> {
    let gateway = Gateway::start(&options.policy, &options.agent)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut probe = Probe { gateway: &gateway, out, failures: 0 };
    let outcome = runtime.block_on(async {
        // An interrupt must still remove the gateway's folder.
        tokio::select! {
            outcome = probe.run(options.send.as_deref()) => outcome,
            _ = tokio::signal::ctrl_c() => Err("interrupted".into()),
        }
    });
    let failures = probe.failures;
    drop(runtime);
    gateway.stop()?;
    outcome?;
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

struct Probe<'a, W> {
    gateway: &'a Gateway,
    out: W,
    failures: usize,
}

impl<W: Write> Probe<'_, W> {
    async fn run(&mut self, text: Option<&str>) -> Result<(), Failure> {
        let Some(card) = self.card().await? else { return Ok(()) };
        let Some(text) = text else {
            return Ok(writeln!(
                self.out,
                "\nNo message was sent. `--send TEXT` tries a send, a stream and a get."
            )?);
        };
        for endpoint in &card.endpoints {
            let caller =
                Caller { gateway: self.gateway, dialect: endpoint.dialect, extensions: &card.extensions };
            let earlier = self.failures;
            self.converse(&caller, text, card.capabilities.streaming).await?;
            // A 0.1 card does not say which binding its agent has, so one that works is enough.
            if endpoint.dialect.version == Version::V0_1 && self.failures == earlier {
                self.failures = 0;
                break;
            }
        }
        Ok(writeln!(self.out, "\n{} failed.", counted(self.failures, "call"))?)
    }

    /// The card that callers would get.
    async fn card(&mut self) -> Result<Option<Card>, Failure> {
        let (agent, mount) = (&self.gateway.agent, self.gateway.mount());
        let path = format!("{}/.well-known/agent-card.json", mount.path().trim_end_matches('/'));
        let exchange = self.gateway.send(Request::builder(), &path, Vec::new()).await?;
        let outcome = Outcome::of(Answer { documents: Vec::new(), record: exchange.record });
        if let Some(failure) = outcome.failure() {
            self.fail("card", &failure, &outcome.record)?;
            return Ok(None);
        }
        // Only the policy can say that a card is 0.1's.
        let protocol = if agent.protocol == [Version::V0_1] { &agent.protocol[..] } else { &[] };
        let card = Card::read(
            &serde_json::from_slice(&exchange.body)?,
            &Site { url: mount, public_url: mount, protocol },
        )?;
        self.line("card", &format!("ok: {}, with {}", card.name, counted(card.skills.len(), "skill")))?;
        let offered = Vec::from_iter(card.endpoints.iter().map(|endpoint| label(endpoint.dialect)));
        self.line("", &format!("offered as {}", offered.join(", ")))?;
        let offers =
            |version| card.endpoints.iter().any(|it| it.dialect == Dialect::new(version, Binding::JsonRpc));
        if protocol.is_empty() && !agent.translate && !(offers(Version::V0_3) && offers(Version::V1_0)) {
            self.line("", "`translate: true` would let callers use JSONRPC in both 0.3 and 1.0.")?;
        }
        for advice in extensions::advice(&card.extensions, &agent.forward_headers) {
            self.line("", &advice)?;
        }
        Ok(Some(card))
    }

    async fn converse(&mut self, caller: &Caller<'_>, text: &str, streams: bool) -> io::Result<()> {
        writeln!(self.out, "\n{}", label(caller.dialect))?;
        let sent = self.attempt("send", caller.say(Method::Send, text)).await?;
        let streamed = if streams {
            self.attempt("stream", caller.say(Method::Stream, text)).await?
        } else {
            self.line("stream", "not tried: the card does not offer it")?;
            None
        };
        let mut answers = [&sent, &streamed].into_iter().flatten();
        let Some((task, first)) = answers.find_map(|outcome| Some((outcome.task.as_ref()?, outcome))) else {
            return self.line("get", "not tried: there is no task");
        };
        if self
            .attempt("get", caller.get(task))
            .await?
            .is_some_and(|got| first.has_artifacts() && !got.has_artifacts())
        {
            self.line(
                "",
                "The task has lost its artifacts, so a contract with `required: true` would refuse this get.",
            )?;
        }
        Ok(())
    }

    /// Reports one call, and gives its outcome if it worked.
    async fn attempt(
        &mut self,
        step: &str,
        call: impl Future<Output = Result<Answer, Failure>>,
    ) -> io::Result<Option<Outcome>> {
        let answer = tokio::time::timeout(self.gateway.agent.timeout.saturating_add(EXTRA_TIME), call).await;
        let outcome =
            match answer.unwrap_or_else(|_| Err("the answer did not end in time; raise `timeout`".into())) {
                Ok(answer) => Outcome::of(answer),
                Err(failure) => return self.fail(step, &failure.to_string(), &Value::Null).map(|()| None),
            };
        let failure = outcome.failure();
        match &failure {
            Some(failure) => self.fail(step, failure, &outcome.record)?,
            None => self.line(step, &format!("ok: {}", outcome.summary()))?,
        }
        outcome.details().iter().try_for_each(|detail| self.line("", detail))?;
        Ok(failure.is_none().then_some(outcome))
    }

    fn fail(&mut self, step: &str, failure: &str, record: &Value) -> io::Result<()> {
        self.failures += 1;
        self.line(step, &format!("FAILED: {failure}"))?;
        remedy::of(record, &self.gateway.agent)
            .map_or(Ok(()), |remedy| self.line("", &format!("to mend it, {remedy}")))
    }

    /// `text` may quote the agent, so it cannot be trusted with a terminal.
    fn line(&mut self, step: &str, text: &str) -> io::Result<()> {
        writeln!(self.out, "{step:<8}{}", visible(text))
    }
}

fn label(dialect: Dialect) -> String {
    format!("{} {}", dialect.binding.as_str(), dialect.version.as_str())
}
