//! `a2a-gate run`: the gateway itself.

use std::path::PathBuf;
use std::process::ExitCode;

use gate_proxy::telemetry::log::{Level, LogFormat};

use crate::{Failure, Format};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The policy file
    policy: PathBuf,
    /// How to write the log on standard error
    #[arg(long, value_enum, default_value_t)]
    log_format: Format,
    /// The least serious entries to log
    #[arg(long, value_enum, default_value_t)]
    log_level: LogLevel,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum LogLevel {
    /// What needs an operator
    Error,
    /// Also what the gateway works around
    #[value(alias = "warn")]
    Warning,
    /// Also normal events
    #[default]
    Info,
}

impl Options {
    pub(crate) fn log_settings(&self) -> (LogFormat, Level) {
        let format = match self.log_format {
            Format::Text => LogFormat::Text,
            Format::Json => LogFormat::Json,
        };
        let level = match self.log_level {
            LogLevel::Error => Level::ERROR,
            LogLevel::Warning => Level::WARN,
            LogLevel::Info => Level::INFO,
        };
        (format, level)
    }
}

pub(crate) fn run(options: &Options) -> Result<ExitCode, Failure> {
    match (gate_proxy::run(&options.policy, || mimalloc::collect(true)), options.log_format) {
        (Ok(()), _) => Ok(ExitCode::SUCCESS),
        (Err(error), Format::Text) => Err(error.into()),
        // Whatever parses the log must also learn why the gateway ended.
        (Err(error), Format::Json) => {
            tracing::error!("{error}");
            Ok(ExitCode::FAILURE)
        }
    }
}
