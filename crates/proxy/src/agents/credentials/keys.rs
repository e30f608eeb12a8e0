//! The gateway's own keys: those in the policy, or else ones that it makes once in `state.dir`.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use gate_identity::{CryptoFailure, KeyError, Secret, SecretKeys, SigningKeys, random_token};
use gate_policy::{Policy, State};
use gate_state::Folder;

/// `signing_key` and `secret_key`, ready for use.
#[derive(Clone, Debug)]
pub struct Keys {
    /// Signs identity tokens and cards.
    pub signing: SigningKeys,
    /// Seals ids and encrypts what is stored.
    pub secrets: SecretKeys,
}

/// Why the gateway has no keys.
#[derive(Debug, thiserror::Error)]
pub enum KeysError {
    /// A key file in `state.dir` cannot be read or made.
    #[error("{}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
    /// A state folder that has been used lacks a key file, and the policy names no key in its place.
    #[error(
        "{} is missing from a state folder that has been used, and {loss}. Restore the file from a backup, or \
         name the old key as `{setting}` in the policy. To start afresh with a new key, run: \
         (umask 077; {command} > {})",
        path.display(),
        path.display()
    )]
    Lost {
        /// Where the file should be.
        path: PathBuf,
        /// The policy's name for the key.
        setting: &'static str,
        /// What a new key would cost.
        loss: &'static str,
        /// Prints a new key.
        command: &'static str,
    },
    /// The named setting or file holds no usable key.
    #[error("{0}: {1}")]
    Unusable(String, KeyError),
}

impl Keys {
    /// Keys are made only for a new folder. Later a damaged or missing file is an error, since ids and
    /// tokens that were given out depend on it.
    pub fn load(policy: &Policy) -> Result<Self, KeysError> {
        let keys = Self {
            secrets: SECRET.load(&policy.secret_key, &policy.state, SecretKeys::new)?,
            signing: SIGNING.load(&policy.signing_key, &policy.state, SigningKeys::from_pems)?,
        };
        if let State::Dir(folder) = &policy.state {
            Folder::at(folder).mark_used().map_err(|error| KeysError::File(folder.clone(), error))?;
        }
        Ok(keys)
    }
}

struct Source {
    setting: &'static str,
    file: &'static str,
    make: fn() -> Result<Secret, CryptoFailure>,
    loss: &'static str,
    command: &'static str,
}

const SECRET: Source = Source {
    setting: "secret_key",
    file: "secret.key",
    make: || random_token().map(Secret::new),
    loss: "no other key opens its task ids and webhooks",
    command: "openssl rand -base64 32",
};

const SIGNING: Source = Source {
    setting: "signing_key",
    file: "signing.pem",
    make: SigningKeys::generate_pem,
    loss: "whoever has pinned that key would refuse tokens and cards signed with another",
    command: "openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256",
};

impl Source {
    fn load<T>(
        &self,
        given: &[Secret],
        state: &State,
        parse: fn(&[Secret]) -> Result<T, KeyError>,
    ) -> Result<T, KeysError> {
        let ([], State::Dir(folder)) = (given, state) else {
            return parse(given).map_err(|error| KeysError::Unusable(self.setting.to_owned(), error));
        };
        let path = folder.join(self.file);
        let read = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                if Folder::at(folder).is_used().map_err(|error| KeysError::File(folder.clone(), error))? {
                    let Self { setting, loss, command, .. } = *self;
                    return Err(KeysError::Lost { path, setting, loss, command });
                }
                self.create(folder, &path).and_then(|()| fs::read(&path))
            }
            read => read,
        };
        let bytes = read.map_err(|error| KeysError::File(path.clone(), error))?;
        // As `{ file: PATH }` reads it, so that a policy can later name this file.
        let key = Secret::new(bytes.strip_suffix(b"\n").unwrap_or(&bytes));
        parse(&[key]).map_err(|error| KeysError::Unusable(path.display().to_string(), error))
    }

    /// The file appears whole or not at all, with mode 0600. If another process is first, its key wins.
    fn create(&self, folder: &Path, path: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all((self.make)().map_err(io::Error::other)?.expose())?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(path) {
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
            _ => File::open(folder)?.sync_all(),
        }
    }
}
