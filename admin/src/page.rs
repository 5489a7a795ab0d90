//! The web page's files. They hold nothing about the fleet, so they need no login.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// Nothing from elsewhere, nothing inline, and no way to turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($kind:literal $name:literal,)*) => { [$((concat!("/page/", $name), $kind, include_str!(concat!("../page/", $name))),)*] };
}

pub(crate) fn router() -> Router {
    let files = files! {
        "text/css" "style.css",
        "image/svg+xml" "icon.svg",
        "text/javascript" "api.js",
        "text/javascript" "app.js",
        "text/javascript" "dom.js",
        "text/javascript" "map.js",
        "text/javascript" "parts.js",
        "text/javascript" "views.js",
    };
    let all = files.into_iter().chain([("/", "text/html", include_str!("../page/index.html"))]);
    all.fold(Router::new(), |router, (path, kind, text)| {
        let headers = [
            (header::CONTENT_TYPE, format!("{kind}; charset=utf-8")),
            (header::CONTENT_SECURITY_POLICY, POLICY.into()),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
            (header::REFERRER_POLICY, "no-referrer".into()),
            (header::CACHE_CONTROL, "no-cache".into()),
        ];
        router.route(path, get((headers, text)))
    })
}
