//! Logging in and out. The session is the API's token in a cookie that scripts cannot read.

use std::net::SocketAddr;

use askama::Template;
use axum::{
    Extension, Form,
    extract::{ConnectInfo, FromRequestParts, Query, Request, State},
    http::{StatusCode, Uri},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use axum_extra::extract::{
    CookieJar,
    cookie::{Cookie, SameSite},
};
use serde::Deserialize;
use weir_control::{Callback, Caller, Control, Error, SESSION_COOKIE, Session, SignOn};

use crate::page::{Page, Refused, Shown, show, show_refusal, status_of};

/// The cookie that holds a pending login while the user is at the identity provider.
const SIGN_ON_COOKIE: &str = "weir_sign_on";

/// What every handler of a page behind the login is given.
#[derive(FromRequestParts)]
#[from_request(state(Control))]
pub struct Visit {
    #[from_request(via(State))]
    pub control: Control,
    #[from_request(via(Extension))]
    pub caller: Caller,
    #[from_request(via(Extension))]
    pub p: Page,
}

/// Lets only a logged-in user through, and shows a handler's refusal as a page.
pub async fn require(
    State(control): State<Control>,
    Extension(mut page): Extension<Page>,
    cookies: CookieJar,
    mut request: Request,
    next: Next,
) -> Response {
    let token = cookies.get(SESSION_COOKIE).map_or("", Cookie::value);
    let caller = match control.access.authenticate(token).await {
        Ok(caller) => caller,
        Err(Error::Unauthenticated(_)) => return to_login(&request),
        Err(error) => return show_refusal(page, error),
    };
    page.caller = Some(caller.clone());
    request.extensions_mut().insert(caller);
    request.extensions_mut().insert(page.clone());
    let mut response = next.run(request).await;
    response.extensions_mut().remove::<Error>().map_or(response, |error| show_refusal(page, error))
}

fn to_login(request: &Request) -> Response {
    let wanted = request.uri().path_and_query().map_or("/", |path| path.as_str());
    let login = match wanted {
        "/" | "/logout" => "/login".to_owned(),
        _ => format!("/login?next={}", url::form_urlencoded::byte_serialize(wanted.as_bytes()).collect::<String>()),
    };
    // htmx would put the login page inside the current one. `hx-redirect` makes the whole window go there.
    if request.headers().contains_key("hx-request") {
        return (StatusCode::NO_CONTENT, [("hx-redirect", login)]).into_response();
    }
    Redirect::to(&login).into_response()
}

/// The fields of the login form. `next` is the page to go to afterwards.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Login {
    username: String,
    password: String,
    next: String,
}

#[derive(Template)]
#[template(path = "login.html")]
struct LoginPage {
    p: Page,
    login: Login,
    refusal: Option<String>,
    has_provider: bool,
}

fn login_page(control: &Control, p: Page, login: Login, refusal: Option<String>) -> Shown {
    show(LoginPage { p, login, refusal, has_provider: control.config.sign_on.is_some() })
}

/// A cookie that scripts cannot read. Behind a proxy that ends TLS, only the redirect URL shows that there is HTTPS.
fn private_cookie(control: &Control, name: &'static str, value: String) -> Cookie<'static> {
    let is_https = |sign_on: &SignOn| sign_on.registration.redirect_url.scheme() == "https";
    let secure = control.config.tls || control.config.sign_on.as_ref().is_some_and(is_https);
    Cookie::build((name, value)).path("/").secure(secure).http_only(true).same_site(SameSite::Lax).build()
}

fn enter(control: &Control, cookies: CookieJar, session: Session, next: &str) -> Response {
    (cookies.add(private_cookie(control, SESSION_COOKIE, session.token)), Redirect::to(on_this_site(next)))
        .into_response()
}

pub async fn form(State(control): State<Control>, Extension(p): Extension<Page>, Query(login): Query<Login>) -> Shown {
    login_page(&control, p, login, None)
}

pub async fn log_in(
    State(control): State<Control>,
    Extension(p): Extension<Page>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    cookies: CookieJar,
    Form(login): Form<Login>,
) -> Response {
    match control.access.login(&login.username, &login.password, Some(peer.ip())).await {
        Ok(session) => enter(&control, cookies, session, &login.next),
        Err(error) => {
            let refusal = if matches!(error, Error::Unauthenticated(_)) { p.t("login-wrong") } else { p.say(&error) };
            (status_of(&error), login_page(&control, p, login, Some(refusal))).into_response()
        }
    }
}

fn sign_on_failed(control: &Control, p: Page, login: Login, error: &Error) -> Response {
    let refusal = p.with("sign-on-failed", "cause", p.say(error));
    (status_of(error), login_page(control, p, login, Some(refusal))).into_response()
}

pub async fn to_provider(
    State(control): State<Control>,
    Extension(p): Extension<Page>,
    cookies: CookieJar,
    Query(login): Query<Login>,
) -> Response {
    match control.access.begin_sign_on(&login.next).await {
        Ok((url, kept)) => {
            (cookies.add(private_cookie(&control, SIGN_ON_COOKIE, kept)), Redirect::to(&url)).into_response()
        }
        Err(error) => sign_on_failed(&control, p, login, &error),
    }
}

pub async fn from_provider(
    State(control): State<Control>,
    Extension(p): Extension<Page>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    cookies: CookieJar,
    Query(callback): Query<Callback>,
) -> Response {
    match control
        .access
        .finish_sign_on(cookies.get(SIGN_ON_COOKIE).map_or("", Cookie::value), callback, peer.ip())
        .await
    {
        Ok((session, next)) => enter(&control, cookies.remove(Cookie::build(SIGN_ON_COOKIE).path("/")), session, &next),
        Err(error) => sign_on_failed(&control, p, Login::default(), &error),
    }
}

pub async fn log_out(Visit { control, caller, .. }: Visit, cookies: CookieJar) -> Result<impl IntoResponse, Refused> {
    control.access.logout(&caller).await?;
    Ok((cookies.remove(Cookie::build(SESSION_COOKIE).path("/")), Redirect::to("/login")))
}

/// `next` if it is a path here, and else the overview. Browsers read `//` and `/\` as the start of a host.
fn on_this_site(next: &str) -> &str {
    let is_path = next.starts_with('/') && !next[1..].starts_with(['/', '\\']);
    if is_path && next.is_ascii() && next.parse::<Uri>().is_ok() { next } else { "/" }
}

#[cfg(test)]
mod tests {
    use super::on_this_site;

    #[test]
    fn a_login_leads_only_to_this_site() {
        assert_eq!(on_this_site("/topologies/a?tab=1"), "/topologies/a?tab=1");
        for elsewhere in ["", "//example.com", "/\\example.com", "/\t/example.com", "https://example.com", "/a\nb"] {
            assert_eq!(on_this_site(elsewhere), "/");
        }
    }
}
