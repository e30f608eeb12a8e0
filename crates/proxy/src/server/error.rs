//! What can go wrong with the process as a whole.

use std::io;
use std::net::SocketAddr;

use gate_policy::Diagnostics;

use crate::gateway::StartError;
use crate::net::listen::ServerTlsError;

/// Why the gateway did not start, did not take a new policy, or did not stop cleanly.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    /// The policy has errors.
    #[error(transparent)]
    Policy(#[from] Diagnostics),
    /// A port cannot be bound.
    #[error("cannot listen on {0}: {1}")]
    Bind(SocketAddr, io::Error),
    /// The main port's TLS cannot be set up.
    #[error(transparent)]
    Tls(#[from] ServerTlsError),
    /// The policy cannot be put in force.
    #[error(transparent)]
    Gateway(#[from] StartError),
    /// A reload changes settings that are read only at start.
    #[error("a change to {0} needs a restart")]
    NeedsRestart(String),
    /// The last audit records were not written.
    #[error("audit records were lost at exit: {0}")]
    Audit(io::Error),
    /// The system refused a file, thread or signal handler.
    #[error(transparent)]
    System(#[from] io::Error),
}
