//! The web page's files. They hold no data, so they need no right. `./x ui` builds them.

use axum::{
    Router,
    http::header,
    response::{IntoResponse, Redirect},
    routing::get,
};

/// Nothing is loaded from elsewhere, and no text can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

fn file(media_type: &'static str, text: &'static str) -> impl IntoResponse {
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, text)
}

pub(super) fn router() -> Router {
    let page = get(async || file("text/html; charset=utf-8", include_str!("../../assets/index.html")));
    Router::new()
        .route("/ui", get(async || Redirect::temporary("/ui/")))
        .route("/ui/", page.clone())
        .route("/ui/{*view}", page)
        .route("/ui/app.js", get(async || file("text/javascript", include_str!("../../assets/app.js"))))
        .route("/ui/app.css", get(async || file("text/css", include_str!("../../assets/app.css"))))
        .route("/ui/icon.svg", get(async || file("image/svg+xml", include_str!("../../assets/icon.svg"))))
}
