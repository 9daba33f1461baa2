//! Who may ask: every request passes through here.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use caliper_sys::host::uname;
use subtle::ConstantTimeEq;

use super::assets;
use super::reply::{Refusal, Reply};

pub const MAX_BODY_BYTES: usize = 64 << 10;
const MAX_URL_BYTES: usize = 32 << 10;

const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

pub struct Guard {
    /// With the token.
    pub url: String,
    token: String,
    scheme: &'static str,
    address: IpAddr,
    /// In lower case.
    names: Vec<String>,
}

impl Guard {
    pub fn new(address: SocketAddr, tls: bool, hosts: &[String]) -> Self {
        // rand's generator is a cryptographic one, seeded by the kernel.
        let [high, low]: [u128; 2] = rand::random();
        let token = format!("{high:032x}{low:032x}");
        let own_name = (!address.ip().is_loopback()).then(|| uname().host);
        let names = hosts.iter().cloned().chain(own_name);
        let names = names.chain(["localhost".to_owned()]);
        let names: Vec<String> = names.map(|name| name.to_lowercase()).collect();
        let scheme = if tls { "https" } else { "http" };
        let authority = if address.ip().is_unspecified() || tls && !hosts.is_empty() {
            format!("{}:{}", names[0], address.port())
        } else {
            address.to_string()
        };
        Self {
            url: format!("{scheme}://{authority}/#token={token}"),
            token,
            scheme,
            address: address.ip(),
            names,
        }
    }

    /// Any port will do, as a tunnel's need not be ours. The danger is a stranger's name that
    /// resolves to this host.
    fn is_own(&self, host: &str) -> bool {
        let (Ok(authority), false) = (host.parse::<Authority>(), host.contains('@')) else {
            return false;
        };
        let name = authority.host().to_lowercase();
        let is_own =
            |ip: IpAddr| ip.is_loopback() || ip == self.address || self.address.is_unspecified();
        self.names.contains(&name) || name.trim_matches(['[', ']']).parse().is_ok_and(is_own)
    }

    fn authorize(&self, request: &Request) -> Reply<()> {
        let forbid = |error, hint| Err(Refusal::new(StatusCode::FORBIDDEN, error, hint));
        let values = |name| request.headers().get_all(name).iter();
        let hosts: Vec<_> = values(header::HOST)
            .map(|host| host.to_str().ok())
            .collect();
        let host = match hosts[..] {
            [Some(host)] if self.is_own(host) => host,
            _ => {
                let hint = "open the URL that `caliper gui` printed, or give it --allow-host NAME";
                return forbid("the request is for another host", hint);
            }
        };
        let origin = format!("{}://{host}", self.scheme);
        if values(header::ORIGIN).any(|given| *given != origin) {
            let hint = "open the URL that `caliper gui` printed";
            return forbid("the request comes from another site's page", hint);
        }
        let url = request.uri().path_and_query().map(|url| url.as_str());
        if url.is_some_and(|url| url.len() > MAX_URL_BYTES) {
            let error = format!("the URL is over {MAX_URL_BYTES} bytes long");
            return Err(Refusal::new(StatusCode::URI_TOO_LONG, error, "shorten it"));
        }
        let given = values(header::AUTHORIZATION).next();
        let given = given.and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        let has_token = given.is_some_and(|token| token.ct_eq(self.token.as_bytes()).into());
        // Only the application's own files are public, so a new route cannot be left open.
        if has_token || assets::find(request.uri().path()).is_some() {
            return Ok(());
        }
        let error = "the token is missing or wrong";
        let hint = "open the whole URL that `caliper gui` printed; each start has a new token";
        Err(Refusal::new(StatusCode::UNAUTHORIZED, error, hint))
    }
}

pub async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.authorize(&request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    let challenge =
        (response.status() == StatusCode::UNAUTHORIZED).then_some(("www-authenticate", "Bearer"));
    for (name, value) in HEADERS.into_iter().chain(challenge) {
        let value = HeaderValue::from_static(value);
        response.headers_mut().insert(name, value);
    }
    response
}
