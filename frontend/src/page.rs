//! What every template is given, and the headers that every page is sent with.

use askama::Template;
use axum::{
    Extension,
    extract::Request,
    http::{StatusCode, header},
    middleware::Next,
    response::{Html, IntoResponse, Response},
};
use axum_extra::extract::CookieJar;
use fluent_bundle::{FluentArgs, FluentValue};
use weir_control::{Caller, DEFAULT_PROJECT, Error, Role};
use weir_model::message::Worded;

use crate::{assets, language::Language};

/// One visit to a page. Templates know it as `p`.
#[derive(Clone)]
pub struct Page {
    pub language: Language,
    /// `light` or `dark`; absent where the system decides.
    pub theme: Option<&'static str>,
    /// The nonce of the content security policy, which lets the code editor add its style sheet.
    pub nonce: String,
    pub path: String,
    /// Absent on the login page.
    pub caller: Option<Caller>,
}

impl Page {
    fn of(request: &Request) -> Self {
        let cookies = CookieJar::from_headers(request.headers());
        let cookie = |name| cookies.get(name).map(|cookie| cookie.value());
        let accepted = request.headers().get(header::ACCEPT_LANGUAGE).and_then(|tags| tags.to_str().ok());
        let language = cookie("weir_language").into_iter().chain(accepted).find_map(Language::first_in);
        Self {
            language: language.unwrap_or(Language::English),
            theme: ["light", "dark"].into_iter().find(|theme| cookie("weir_theme") == Some(theme)),
            nonce: hex::encode(rand::random::<[u8; 16]>()),
            path: request.uri().path().to_owned(),
            caller: None,
        }
    }

    pub fn t(&self, key: &str) -> String {
        self.language.translate(key, None).unwrap_or_else(|| key.to_owned())
    }

    /// A message with its one variable. A `count` is a number, which may choose a plural.
    pub fn with(&self, key: &str, name: &str, value: impl ToString) -> String {
        let text = value.to_string();
        let value = if name == "count" { FluentValue::try_number(&text) } else { text.as_str().into() };
        let variables = FluentArgs::from_iter([(name, value)]);
        self.language.translate(key, Some(&variables)).unwrap_or_else(|| key.to_owned())
    }

    /// What the server has to say, in the page's language.
    pub fn say(&self, it: impl Worded) -> String {
        self.language.word(&it.message())
    }

    pub fn asset(&self, file: &str) -> String {
        assets::path(file)
    }

    pub fn is_at(&self, path: impl AsRef<str>) -> bool {
        self.path == path.as_ref()
    }

    /// Whether this is the page at `path`, or one below it.
    pub fn is_in(&self, path: &str) -> bool {
        self.path.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    // These only decide which buttons to show. The use cases decide what is allowed.

    pub fn user(&self) -> &str {
        self.caller.as_ref().map_or("", |caller| &caller.user)
    }

    pub fn is_admin(&self) -> bool {
        self.caller.as_ref().is_some_and(|caller| caller.admin)
    }

    pub fn edits(&self, project: &str) -> bool {
        self.caller.as_ref().is_some_and(|caller| caller.may(Role::Editor, project))
    }

    pub fn manages(&self, project: &str) -> bool {
        self.caller.as_ref().is_some_and(|caller| caller.may(Role::Admin, project))
    }

    pub fn edits_any(&self) -> bool {
        self.is_admin() || self.caller.iter().flat_map(|caller| caller.roles.keys()).any(|project| self.edits(project))
    }

    /// Refuses a caller who may edit no project. For a page that is only a form, which they could not save.
    pub fn require_editor(&self) -> Result<(), Error> {
        let caller = self.caller.as_ref().filter(|_| !self.edits_any());
        caller.map_or(Ok(()), |caller| caller.require(Role::Editor, DEFAULT_PROJECT))
    }

    pub fn manages_any(&self) -> bool {
        self.is_admin() || self.caller.iter().flat_map(|caller| caller.roles.keys()).any(|name| self.manages(name))
    }
}

/// Gives a request its [`Page`], and the response its policy: nothing inline, and nothing from another host.
pub async fn dress(mut request: Request, next: Next) -> Response {
    let page = Page::of(&request);
    let policy = format!(
        "default-src 'self'; style-src 'self' 'nonce-{}'; img-src 'self' data:; object-src 'none'; base-uri 'none'; \
         form-action 'self'; frame-ancestors 'none'",
        page.nonce
    );
    request.extensions_mut().insert(page);
    let headers = [
        (header::CONTENT_SECURITY_POLICY, policy.as_str()),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, next.run(request).await).into_response()
}

/// A use case's refusal, on its way to being shown as a page.
pub struct Refused(Error);

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        (status_of(&self.0), Extension(self.0)).into_response()
    }
}

/// What a page's handler returns: the HTML, or a refusal to show in its place.
pub type Shown = Result<Html<String>, Refused>;

pub fn show(template: impl Template) -> Shown {
    Ok(Html(template.render().map_err(Error::internal)?))
}

pub fn status_of(error: &Error) -> StatusCode {
    StatusCode::from_u16(error.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

#[derive(Template)]
#[template(path = "refused.html")]
struct RefusedPage {
    p: Page,
    title: &'static str,
    error: Error,
}

pub fn show_refusal(p: Page, error: Error) -> Response {
    let title = match error {
        Error::NotFound(_) => "not-found",
        Error::Forbidden(_) => "forbidden",
        _ => "cannot-show",
    };
    (status_of(&error), show(RefusedPage { p, title, error })).into_response()
}
