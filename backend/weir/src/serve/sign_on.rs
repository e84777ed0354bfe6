//! The flags of single sign-on.

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use weir_control::{Grant, Registration, SignOn, is_secure};
use weir_model::connection::Secret;

/// The flags of `weir serve` that set up login through an OpenID Connect provider.
#[derive(clap::Args)]
#[command(next_help_heading = "Single sign-on")]
pub struct SignOnArgs {
    /// The OpenID Connect provider at which users may log in
    #[arg(long, env = "WEIR_OIDC_ISSUER", value_name = "URL")]
    oidc_issuer: Option<Url>,
    /// Weir's id at the provider
    #[arg(long, env = "WEIR_OIDC_CLIENT_ID", value_name = "ID", requires = "oidc_issuer")]
    oidc_client_id: Option<String>,
    /// Weir's secret at the provider [default: none, for a public client]
    #[arg(long, env = "WEIR_OIDC_CLIENT_SECRET", value_name = "SECRET", hide_env_values = true)]
    oidc_client_secret: Option<String>,
    /// Weir's address as browsers see it, followed by /login/callback
    #[arg(long, env = "WEIR_OIDC_REDIRECT_URL", value_name = "URL")]
    oidc_redirect_url: Option<Url>,
    /// What each group gets, as `ops=admin;analysts=shop:viewer`; the group `*` is everybody
    #[arg(long, env = "WEIR_OIDC_ROLES", value_name = "GROUP=ROLE", value_delimiter = ';')]
    oidc_roles: Vec<Grant>,
    /// What to ask the provider for, beside `openid`
    #[arg(long, env = "WEIR_OIDC_SCOPES", value_name = "SCOPES", default_value = "profile email")]
    oidc_scopes: String,
    /// The claim that names a new user
    #[arg(long, env = "WEIR_OIDC_USER_CLAIM", value_name = "CLAIM", default_value = "preferred_username")]
    oidc_user_claim: String,
    /// The claim that lists a user's groups
    #[arg(long, env = "WEIR_OIDC_GROUPS_CLAIM", value_name = "CLAIM", default_value = "groups")]
    oidc_groups_claim: String,
}

impl SignOnArgs {
    pub fn settings(&self) -> Result<Option<SignOn>> {
        let Some(issuer) = self.oidc_issuer.clone() else { return Ok(None) };
        ensure!(is_secure(&issuer), "`--oidc-issuer` needs HTTPS, unless the provider is on this machine");
        ensure!(!self.oidc_roles.is_empty(), "single sign-on needs `--oidc-roles`, or nobody could log in");
        let redirect_url = self.oidc_redirect_url.clone().filter(|url| url.path() == weir_frontend::SIGN_ON_CALLBACK);
        let scopes = self.oidc_scopes.split([' ', ',']).filter(|scope| !["", "openid"].contains(scope));
        let registration = Registration {
            issuer,
            client_id: self.oidc_client_id.clone().context("single sign-on needs `--oidc-client-id`")?,
            client_secret: self.oidc_client_secret.as_deref().filter(|secret| !secret.is_empty()).map(Secret::new),
            redirect_url: redirect_url
                .context("single sign-on needs an `--oidc-redirect-url` such as https://weir.example/login/callback")?,
            scopes: std::iter::once("openid").chain(scopes).collect::<Vec<_>>().join(" "),
        };
        Ok(Some(SignOn {
            registration,
            user_claim: self.oidc_user_claim.clone(),
            groups_claim: self.oidc_groups_claim.clone(),
            grants: self.oidc_roles.clone(),
        }))
    }
}
