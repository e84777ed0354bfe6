//! Logging in, and tokens. A token is a signed JWT that names a row, so deleting the row ends it at once.

use std::{
    collections::HashMap,
    net::IpAddr,
    time::{Duration, Instant},
};

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use jsonwebtoken::{DecodingKey, EncodingKey, Header, Validation};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use weir_model::{
    message::message,
    problem::Problem,
    time::{HOUR, Millis, now},
    units::Interval,
};
use weir_store::teams;

use super::Access;
use crate::{Caller, Error, Result, Token, blocking, caller::logged_out};

pub const SESSION_COOKIE: &str = "weir_session";
const SESSION_MS: Millis = 12 * HOUR;

/// Wrong passwords allowed from one address in each period: for one user, and for all users.
const MAX_FAILURES: (u32, u32) = (10, 100);
const FAILURE_PERIOD: Duration = Duration::from_secs(60);
/// Each hash takes a core and 19 MiB.
const HASHES_AT_ONCE: usize = 2;
const MAX_LABEL_CHARS: usize = 200;

/// A login: the token to send with each request, and when it expires.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Session {
    pub token: String,
    pub expires_at: Millis,
}

/// A request to change the caller's own password.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PasswordChange {
    pub current: String,
    pub new: String,
}

/// A request for an API token.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// What it is for.
    pub label: String,
    /// Default: never.
    pub expires_in: Option<Interval>,
}

/// An API token that has just been made.
#[derive(Debug, Serialize, JsonSchema)]
pub struct IssuedToken {
    pub id: i64,
    /// Shown only this once.
    pub token: String,
}

#[derive(Serialize, Deserialize)]
struct Claims {
    sub: String,
    jti: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    exp: Option<i64>,
}

/// Whose wrong passwords are counted together: one address trying one user, or one address trying any.
type Attempter = (Option<IpAddr>, Option<String>);

/// Slows password guessing down, and bounds the CPU and memory that hashing takes.
pub(super) struct Logins {
    hashing: Semaphore,
    failures: Mutex<HashMap<Attempter, (Instant, u32)>>,
}

impl Default for Logins {
    fn default() -> Self {
        Self { hashing: Semaphore::new(HASHES_AT_ONCE), failures: Mutex::default() }
    }
}

impl Logins {
    fn has_failed_too_often(&self, user: &str, peer: Option<IpAddr>) -> bool {
        let mut failures = self.failures.lock();
        failures.retain(|_, (first, _)| first.elapsed() < FAILURE_PERIOD);
        limits_of(user, peer).iter().any(|(who, limit)| failures.get(who).is_some_and(|(_, count)| count >= limit))
    }
}

fn limits_of(user: &str, peer: Option<IpAddr>) -> [(Attempter, u32); 2] {
    [((peer, Some(user.to_owned())), MAX_FAILURES.0), ((peer, None), MAX_FAILURES.1)]
}

fn wrong_password() -> Error {
    Error::Unauthenticated(message!("password-wrong"))
}

impl Access {
    pub async fn login(&self, username: &str, password: &str, peer: Option<IpAddr>) -> Result<Session> {
        let hash = self.check_password(username, password, peer).await?;
        self.open_session(username, Some(&hash), peer).await
    }

    /// Starts a session and audits the login. After a login by password, `hash` is the stored hash that matched, and
    /// the login fails if the password has been changed since.
    pub(super) async fn open_session(
        &self,
        username: &str,
        hash: Option<&str>,
        peer: Option<IpAddr>,
    ) -> Result<Session> {
        let expires_at = now() + SESSION_MS;
        let id = self.store.add_session(username, hash, expires_at).await?.ok_or_else(wrong_password)?;
        self.store
            .audit(username, "user.login", None, username, &peer.map(|peer| peer.to_string()).unwrap_or_default())
            .await?;
        Ok(Session { token: self.sign(username, id, Some(expires_at))?, expires_at })
    }

    pub async fn authenticate(&self, token: &str) -> Result<Caller> {
        let key = DecodingKey::from_secret(&self.secrets.signing_key).map_err(Error::internal)?;
        let mut validation = Validation::default();
        // An API token need not expire.
        validation.required_spec_claims.clear();
        let claims: Claims = jsonwebtoken::decode(token, &key, &validation).map_err(|_| logged_out())?.claims;
        let caller = Caller::with_credential(&self.store, claims.jti.parse().map_err(|_| logged_out())?).await?;
        // After a restore from a backup, the id may have gone to somebody else.
        if caller.user == claims.sub { Ok(caller) } else { Err(logged_out()) }
    }

    /// Reloads the caller's roles, and refuses a caller with an API token. Use cases that grant access call this, since
    /// access granted through a token would outlive that token.
    pub(super) async fn logged_in(&self, caller: &Caller) -> Result<Caller> {
        match caller.credential {
            None => Ok(caller.clone()),
            // The session may have ended while the request's body was on its way.
            Some(credential) if credential.is_session => Caller::with_credential(&self.store, credential.id).await,
            Some(_) => Err(Error::Forbidden(message!("token-may-not"))),
        }
    }

    pub async fn logout(&self, caller: &Caller) -> Result<()> {
        Ok(self.store.revoke(caller.credential.ok_or_else(logged_out)?.id).await?)
    }

    /// Ends all of the user's sessions, this one too.
    pub async fn change_password(&self, caller: &Caller, change: PasswordChange) -> Result<()> {
        self.check_password(&caller.user, &change.current, None).await.map_err(|error| match error {
            Error::Unauthenticated(_) => {
                Problem::new(message!("not-your-password"), message!("type-again")).option("current").into()
            }
            other => other,
        })?;
        super::check_new_password(&change.new, "new")?;
        let hash = self.hash_password(&change.new).await?;
        let mut tx = self.store.begin().await?;
        teams::set_password(&mut tx, &caller.user, &hash).await?;
        weir_store::commit(tx).await?;
        self.audit.record(caller, "user.password", None, &caller.user, "").await;
        Ok(())
    }

    /// The caller's API tokens; for an admin, everybody's.
    pub async fn tokens(&self, caller: &Caller) -> Result<Vec<Token>> {
        Ok(self.store.tokens((!caller.admin).then_some(&caller.user)).await?)
    }

    /// Makes a token that acts as the caller.
    pub async fn create_token(&self, caller: &Caller, new: NewToken) -> Result<IssuedToken> {
        let caller = &self.logged_in(caller).await?;
        if !(1..=MAX_LABEL_CHARS).contains(&new.label.trim().chars().count()) {
            let remedy = message!("say-token-purpose", limit = MAX_LABEL_CHARS);
            return Err(Problem::new(message!("token-needs-label"), remedy).option("label").into());
        }
        let expires_at = new.expires_in.map(|life| now() + life.0);
        let id = self.store.add_token(&caller.user, &new.label, expires_at).await?;
        self.audit.record(caller, "token.create", None, &id.to_string(), &new.label).await;
        Ok(IssuedToken { id, token: self.sign(&caller.user, id, expires_at)? })
    }

    pub async fn revoke_token(&self, caller: &Caller, id: i64) -> Result<()> {
        let tokens = self.tokens(caller).await?;
        let token =
            tokens.iter().find(|token| token.id == id).ok_or_else(|| Error::not_found(message!("noun-token"), id))?;
        self.store.revoke(id).await?;
        self.audit.record(caller, "token.revoke", None, &id.to_string(), &token.label).await;
        Ok(())
    }

    fn sign(&self, user: &str, id: i64, expires_at: Option<Millis>) -> Result<String> {
        let claims = Claims { sub: user.to_owned(), jti: id.to_string(), exp: expires_at.map(|moment| moment / 1000) };
        EncodingKey::from_secret(&self.secrets.signing_key)
            .and_then(|key| jsonwebtoken::encode(&Header::default(), &claims, &key))
            .map_err(Error::internal)
    }

    pub(super) async fn hash_password(&self, password: &str) -> Result<String> {
        let _turn = self.logins.hashing.acquire().await;
        let password = password.to_owned();
        blocking(move || Argon2::default().hash_password(password.as_bytes()).map(|hash| hash.to_string()))
            .await?
            .map_err(Error::internal)
    }

    /// Checks a user's password, and gives the stored hash that it matches.
    async fn check_password(&self, user: &str, password: &str, peer: Option<IpAddr>) -> Result<String> {
        let user = if super::is_user_name(user) { user } else { "" };
        // The count is checked while holding the permit, so that a burst of guesses cannot all pass the check at once.
        let _turn = self.logins.hashing.acquire().await;
        if self.logins.has_failed_too_often(user, peer) {
            return Err(Error::TooMany(message!("too-many-wrong-passwords")));
        }
        let (hash, password) = (self.store.password_hash(user).await?, password.to_owned());
        if let Some(hash) = blocking(move || matches_hash(&password, hash.as_deref()).then_some(hash).flatten()).await?
        {
            return Ok(hash);
        }
        self.note_failed_login(user, peer, &wrong_password()).await;
        Err(wrong_password())
    }

    /// Counts a failed login and audits it. Past the limits nothing more is noted, so that nobody can fill the audit
    /// log.
    pub(super) async fn note_failed_login(&self, user: &str, peer: Option<IpAddr>, cause: &Error) {
        let user = if super::is_user_name(user) { user } else { "" };
        if self.logins.has_failed_too_often(user, peer) {
            return;
        }
        for (who, _) in limits_of(user, peer) {
            self.logins.failures.lock().entry(who).or_insert((Instant::now(), 0)).1 += 1;
        }
        let detail = peer.map_or_else(|| cause.to_string(), |peer| format!("{peer}: {cause}"));
        self.audit
            .record(&Caller { user: user.to_owned(), ..Caller::system() }, "user.login_failed", None, user, &detail)
            .await;
    }
}

/// Takes as long for a user who does not exist, so that the response time does not reveal which users do.
fn matches_hash(password: &str, hash: Option<&str>) -> bool {
    match hash.and_then(|hash| PasswordHash::new(hash).ok()) {
        Some(hash) => Argon2::default().verify_password(password.as_bytes(), &hash).is_ok(),
        None => {
            let _ = Argon2::default().hash_password(password.as_bytes());
            false
        }
    }
}
