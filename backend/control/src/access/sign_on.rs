//! Single sign-on: an OpenID Connect provider says who a user is, and their groups there decide their roles here.
//!
//! Between the two halves of a login the browser keeps what has to be remembered, sealed, so either half may reach
//! any node.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_connectors::identity::{Challenge, Claims, Provider};
use weir_model::{
    message::message,
    time::{Millis, now},
};
use weir_store::teams;

use super::{Access, sessions::Session};
use crate::{Caller, Error, Result, SignOn, revisions::TEAM_LOCK};

/// How long a user may take at the provider.
const LOGIN_MS: Millis = 15 * 60_000;

/// A login that has been sent to the provider.
#[derive(Serialize, Deserialize)]
struct Pending {
    challenge: Challenge,
    next: String,
    expires_at: Millis,
}

/// What the provider sends the browser back with.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Callback {
    state: String,
    code: String,
    error: Option<String>,
}

impl Access {
    fn sign_on(&self) -> Result<&SignOn> {
        self.config.sign_on.as_ref().ok_or_else(|| Error::NotFound(message!("sign-on-not-set-up")))
    }

    /// Gives the address at which the user logs in, and a text for their browser to bring to [`Self::finish_sign_on`].
    pub async fn begin_sign_on(&self, next: &str) -> Result<(String, String)> {
        let provider = Provider::discover(&self.sign_on()?.registration).await?;
        let [state, nonce, verifier] = [(); 3].map(|()| hex::encode(rand::random::<[u8; 32]>()));
        let pending = Pending {
            challenge: Challenge { state, nonce, verifier },
            next: next.into(),
            expires_at: now() + LOGIN_MS,
        };
        let sealed = self.secrets.seal(&serde_json::to_vec(&pending).map_err(Error::internal)?);
        Ok((provider.login_url(&pending.challenge).into(), hex::encode(sealed)))
    }

    /// Gives a session, and the `next` with which the login began.
    pub async fn finish_sign_on(&self, kept: &str, callback: Callback, peer: IpAddr) -> Result<(Session, String)> {
        let (sign_on, peer) = (self.sign_on()?, Some(peer));
        let opened = hex::decode(kept).ok().and_then(|sealed| self.secrets.open(&sealed).ok());
        let pending = opened.and_then(|plain| serde_json::from_slice::<Pending>(&plain).ok());
        let pending = pending.filter(|it| it.challenge.state == callback.state && it.expires_at > now());
        let mut name = String::new();
        let attempt = async {
            let stale = || Error::Unauthenticated(message!("sign-on-stale"));
            let Pending { challenge, next, .. } = pending.ok_or_else(stale)?;
            if let Some(error) = callback.error {
                return Err(Error::Unauthenticated(message!("sign-on-refused", error = format!("{error:.100}"))));
            }
            let provider = Provider::discover(&sign_on.registration).await?;
            let wanted = [sign_on.user_claim.as_str(), &sign_on.groups_claim];
            let claims = provider.claims(&callback.code, &challenge, &wanted).await?;
            claims.get(&sign_on.user_claim).and_then(Value::as_str).unwrap_or_default().clone_into(&mut name);
            let user = self.saves.exclusively(TEAM_LOCK, self.admit_user(sign_on, &name, &claims)).await?;
            Ok((self.open_session(&user, None, peer).await?, next))
        };
        let outcome = attempt.await;
        if let Err(error) = &outcome {
            self.note_failed_login(&name, peer, error).await;
        }
        outcome
    }

    /// Finds or creates the user, sets their roles from their groups, and gives their name in Weir.
    async fn admit_user(&self, sign_on: &SignOn, name: &str, claims: &Claims) -> Result<String> {
        // Users are matched by the provider's id and not by name, since people can choose somebody else's name.
        let subject =
            ["iss", "sub"].map(|claim| claims.get(claim).and_then(Value::as_str).unwrap_or_default()).join(" ");
        let (admin, roles) = sign_on.access(claims);
        let has_access = admin || !roles.is_empty();
        let no_access = || Error::Forbidden(message!("sign-on-without-role"));
        let mut tx = self.store.begin().await?;
        let user = match teams::user_of_subject(&mut tx, &subject).await? {
            Some(known) => known,
            None if !has_access => return Err(no_access()),
            None if !super::is_user_name(name) => {
                let claim = &sign_on.user_claim;
                return Err(Error::Forbidden(message!("sign-on-claim-unusable", claim)));
            }
            None if teams::add_subject(&mut tx, name, &subject).await? => name.to_owned(),
            None => {
                return Err(Error::Conflict(message!("sign-on-name-taken", name)));
            }
        };
        // Somebody who has left all groups loses their roles too, and so do their API tokens.
        teams::set_admin(&mut tx, &user, admin).await?;
        teams::set_roles(&mut tx, &user, &roles).await?;
        self.changing_roles(&Caller::system(), async { Ok(weir_store::commit(tx).await?) }).await?;
        if has_access { Ok(user) } else { Err(no_access()) }
    }
}
