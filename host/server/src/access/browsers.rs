//! Any site can have a browser call loopback. So without authentication, only the service's own page is served.

use std::net::IpAddr;

use axum::http::{HeaderMap, header, uri::Authority};

/// Whether nobody else can make this name stand for the service.
fn is_literal(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    authority.host() == "localhost" || authority.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}

/// Programs call a service that `is_exposed` by its name, and some of them send a language as browsers do.
pub(super) fn check(headers: &HeaderMap, is_exposed: bool) -> Result<(), &'static str> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let (host, origin, site) = (text("host").unwrap_or_default(), text("origin"), text("sec-fetch-site"));
    // A site whose name now resolves to loopback sends neither of those with a GET, but can't leave the language out.
    let is_browser =
        origin.is_some() || site.is_some() || (!is_exposed && headers.contains_key(header::ACCEPT_LANGUAGE));
    let is_own_page = is_literal(host)
        && site.is_none_or(|site| site == "same-origin")
        && origin.is_none_or(|origin| origin.split_once("://").is_some_and(|(_, from)| from == host));
    let why = "without authentication, a browser is served only from /ui/, at localhost or an IP address";
    (!is_browser || is_own_page).then_some(()).ok_or(why)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_programs_and_the_own_page_are_served() {
        for (headers, is_served) in [
            ("host: hodei.example", true),
            ("host: localhost:80 | sec-fetch-site: same-origin | origin: http://localhost:80", true),
            ("host: [::1]:80 | sec-fetch-site: same-origin | accept-language: en", true),
            ("host: localhost:80 | sec-fetch-site: same-site", false),
            ("host: localhost:80 | origin: http://localhost:81", false),
            ("host: 127.0.0.1:80 | origin: null", false),
            ("host: rebound.example:80 | accept-language: en", false),
            ("host: rebound.example:80 | origin: http://rebound.example:80", false),
        ] {
            let pairs = headers.split(" | ").map(|line| line.split_once(": ").unwrap());
            let map = pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            assert_eq!(super::check(&map, false).is_ok(), is_served, "{headers}");
        }
    }
}
