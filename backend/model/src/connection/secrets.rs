//! Which parts of a connection are secret, and how they are hidden and kept.

use std::fmt;

use serde_json::{Map, Value};
use url::Url;

use super::{Connection, ConnectionDocument};
use crate::{message::message, problem::Problem};

/// What stands in a secret's place.
pub const REDACTED: &str = "***";

/// Text that prints as [`REDACTED`].
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(REDACTED)
    }
}

/// The parameters of a URL that are shown. Any other may be a token.
const PLAIN_PARAMETERS: &[&str] = &["sslmode", "ssl-mode", "application_name", "options", "user", "dbname", "protocol"];

impl Connection {
    /// The document as a read returns it.
    pub fn redacted(&self) -> ConnectionDocument {
        ConnectionDocument { options: self.shown.clone(), ..self.document.clone() }
    }

    /// Takes from `saved` each secret that stands here as a read returned it, so that a connection can be
    /// read, edited and saved again. A secret never follows its connection to another address.
    pub fn keeping_secrets_of(mut self, saved: &Self) -> Result<Self, Problem> {
        let saved = (self.addresses == saved.addresses).then_some((&saved.shown, &saved.document.options));
        restore(&mut self.document.options, saved)?;
        Ok(self)
    }
}

type Options = Map<String, Value>;

/// Puts the saved secrets in place of the redacted ones. `saved` has the saved options twice: as shown, and in full.
fn restore(options: &mut Options, saved: Option<(&Options, &Options)>) -> Result<(), Problem> {
    for (name, value) in options {
        let saved = saved.and_then(|(shown, real)| shown.get(name).zip(real.get(name)));
        match value {
            Value::Object(inner) => {
                restore(inner, saved.and_then(|(shown, real)| shown.as_object().zip(real.as_object())))?
            }
            Value::String(text) if text == REDACTED || text.contains(REDACTED) && text.contains("://") => {
                // The saved URL replaces this one whole, so this one must be as it was shown, or an edit would be lost.
                let (_, real) = saved.filter(|(shown, _)| shown.as_str() == Some(text)).ok_or_else(|| {
                    Problem::new(message!("secret-needs-same-address"), message!("type-again")).option(name)
                })?;
                value.clone_from(real);
            }
            _ => {}
        }
    }
    Ok(())
}

/// The URL without its password and without the values of parameters that may be tokens.
pub fn redact_url(text: &str) -> String {
    let Ok(mut url) = Url::parse(text) else { return REDACTED.to_owned() };
    let lone_token = url.scheme().contains("http") && url.password().is_none() && !url.username().is_empty();
    let hidden = match url.password() {
        Some(_) => url.set_password(Some(REDACTED)),
        None if lone_token => url.set_username(REDACTED),
        None => Ok(()),
    };
    let shown = |pair: &str| match pair.split_once('=') {
        Some((name, _)) if PLAIN_PARAMETERS.contains(&name) => pair.to_owned(),
        Some((name, _)) => format!("{name}={REDACTED}"),
        None => REDACTED.to_owned(),
    };
    let query = url.query().map(|query| query.split('&').map(shown).collect::<Vec<_>>().join("&"));
    url.set_query(query.as_deref());
    url.set_fragment(None);
    hidden.map_or_else(|()| REDACTED.to_owned(), |()| url.into())
}
