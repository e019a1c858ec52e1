//! What a finding is about. Its code gives the id and steers the program, and its text is for people.

use serde::{Deserialize, Serialize};
use std::fmt;

/// One thing that can be found wrong with a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Property {
    /// Ids and baselines rest on it, so it never changes.
    pub code: &'static str,
    /// What a client that breaks it does. The subject goes in place of `{}`.
    pub text: &'static str,
    /// Only the lack of an answer in time shows it, so a slow machine could be to blame.
    pub is_timeout: bool,
}

pub const CRASH: Property = Property::new("crash", "{}");
pub const HANG: Property = Property::timeout("hang", "gave no answer in time");
pub const FORGED_BLOCK: Property = Property::new("forged-block", "accepts a forged block: {}");
pub const BLOCK_VALIDITY: Property = Property::new("block-validity", "validity of a block: {}");
pub const VALID_BLOCK_REJECTED: Property =
    Property::new("valid-block-rejected", "rejects a valid block: {}");
pub const INVALID_BLOCK_IMPORTED: Property =
    Property::new("invalid-block-imported", "imports an invalid block: {}");

/// Declares properties as `NAME = property;`, beside the code that checks them, and lists them in
/// `PROPERTIES`. Tests take that list to see that each has a canary.
#[macro_export]
macro_rules! properties {
    ($($(#[$doc:meta])* $name:ident = $property:expr;)+) => {
        $($(#[$doc])* pub const $name: $crate::Property = $property;)+
        pub const PROPERTIES: &[$crate::Property] = &[$($name),+];
    };
}

impl Property {
    pub const fn new(code: &'static str, text: &'static str) -> Self {
        Self { code, text, is_timeout: false }
    }

    pub const fn timeout(code: &'static str, text: &'static str) -> Self {
        Self { code, text, is_timeout: true }
    }

    pub fn cause(self) -> Cause {
        self.about("")
    }

    /// The subject tells this property's findings apart: an opcode, a forgery, a client's reason.
    pub fn about(self, subject: impl Into<String>) -> Cause {
        let (subject, is_timeout) = (subject.into(), self.is_timeout);
        Cause {
            text: self.text.replace("{}", &subject),
            code: self.code.into(),
            subject,
            is_timeout,
        }
    }
}

/// Free of anything that changes from one input to the next, but for its text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cause {
    #[serde(rename = "cause")]
    pub text: String,
    /// Of its property.
    pub code: String,
    pub subject: String,
    pub is_timeout: bool,
}

impl Cause {
    pub fn is(&self, property: &Property) -> bool {
        self.code == property.code
    }

    /// With a sentence that says more than the property's own. The id stays the same.
    pub(crate) fn with_text(self, text: impl Into<String>) -> Self {
        Self { text: text.into(), ..self }
    }

    /// As a deviation names it: `code`, or `code:subject`.
    pub fn key(&self) -> String {
        match self.subject.as_str() {
            "" => self.code.clone(),
            subject => format!("{}:{subject}", self.code),
        }
    }
}

impl PartialEq for Cause {
    fn eq(&self, other: &Self) -> bool {
        (&self.code, &self.subject) == (&other.code, &other.subject)
    }
}

impl Eq for Cause {}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
