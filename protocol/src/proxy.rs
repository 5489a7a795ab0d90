//! Finds the proxy that the HTTP client will use, so that errors can name it.

use hyper_util::client::proxy::matcher::Matcher;

use crate::InvalidBootstrap;

/// Its host and port, without its password. The client would pass over a proxy that it cannot read, so that is an error.
pub(crate) fn for_url(url: &str) -> Result<Option<String>, InvalidBootstrap> {
    let uri = url.parse().map_err(|_| InvalidBootstrap::Url(url.into()))?;
    let given = ["HTTPS_PROXY", "https_proxy"].into_iter().find_map(|name| std::env::var(name).ok());
    if let Some(proxy) = given.filter(|proxy| !proxy.is_empty()) {
        // An unescaped `/`, `?` or `#` in a password makes the user's name pass for the host.
        let is_usable =
            Matcher::builder().https(proxy.as_str()).build().intercept(&uri).is_some_and(|found| {
                let host = found.uri().host().unwrap_or_default();
                matches!(found.uri().scheme_str(), Some("http" | "https"))
                    && proxy.rsplit_once('@').is_none_or(|(_, rest)| rest.starts_with(host))
            });
        if !is_usable {
            return Err(InvalidBootstrap::Proxy);
        }
    }
    Ok(Matcher::from_env().intercept(&uri).and_then(|found| Some(found.uri().authority()?.to_string())))
}
