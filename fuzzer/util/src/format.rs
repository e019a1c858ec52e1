//! The envelope around everything that dissent stores: a format's name and its version.

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A kind of stored file. A change that old files cannot be read under needs a new version, and a
/// migration in [`Format::decode`].
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub name: &'static str,
    pub version: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("expected a {expected} file, but this is a {found} file")]
    Other { expected: &'static str, found: String },
    #[error(
        "this {name} file has version {found}, and this dissent reads up to {newest}; upgrade dissent"
    )]
    Newer { name: &'static str, found: u32, newest: u32 },
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    format: &'static str,
    version: u32,
    #[serde(flatten)]
    content: &'a T,
}

/// The part of a stored file that says what it is.
#[derive(Debug, Deserialize)]
pub(crate) struct Label {
    pub format: String,
    pub version: u32,
}

impl Format {
    pub fn wrap<'a, T: Serialize>(self, content: &'a T) -> impl Serialize + 'a {
        Envelope { format: self.name, version: self.version, content }
    }

    pub fn decode<T: DeserializeOwned>(self, json: &str) -> Result<T, FormatError> {
        let Label { format, version } = serde_json::from_str(json)?;
        if format != self.name {
            return Err(FormatError::Other { expected: self.name, found: format });
        }
        if version > self.version {
            let Self { name, version: newest } = self;
            return Err(FormatError::Newer { name, found: version, newest });
        }
        Ok(serde_json::from_str(json)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use dissent_chain::Account;

    #[test]
    fn a_file_from_a_newer_release_asks_for_an_upgrade() {
        let (old, new) =
            (Format { name: "thing", version: 1 }, Format { name: "thing", version: 2 });
        let account = Account { nonce: 7, ..Account::default() };
        let json = serde_json::to_string(&new.wrap(&account)).unwrap();
        assert_eq!(new.decode::<Account>(&json).unwrap(), account);
        assert!(old.decode::<Account>(&json).unwrap_err().to_string().contains("upgrade dissent"));
    }
}
