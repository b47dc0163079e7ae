//! Requests to a base URL, from a client that has a token where the key would be.

use std::sync::Arc;

use bytes::Bytes;
use hyper::{Request, Response, StatusCode, header::HeaderValue, http::uri::PathAndQuery};
use percent_encoding::percent_decode_str;

use crate::{
    Body, BodyError, Refusal, Rules, Session, Until, boxed, exchange::Exchange, rules::Bound,
};

impl Session {
    /// Answers a request to the base URL of a provider or a variable. `rest` is its path and query
    /// beneath that, and the placeholder stands wherever it has `token`. A caller that has just checked
    /// the client's rules can give them.
    pub async fn route<B>(
        self: &Arc<Self>,
        rules: Option<Arc<Rules>>,
        (name, rest): (&str, &str),
        token: &str,
        request: Request<B>,
        until: Until,
    ) -> Response<Body>
    where
        B: hyper::body::Body<Data = Bytes, Error: Into<BodyError>> + Send + 'static,
    {
        let mut request = request.map(boxed);
        let answer = async {
            let rules = &match rules {
                Some(rules) => rules,
                None => self.rules().await?,
            };
            let mut named = rules
                .keys
                .iter()
                .filter(|Bound { key, .. }| key.name == name || key.provider() == Some(name));
            let found = named
                .find_map(|one| Some((&one.key, one.key.base_url.as_ref()?, one.base.as_ref()?)));
            let (key, base, origin) = found.ok_or_else(|| {
                let detail = "the profile has no key with a base URL for this provider or variable";
                Refusal::new(StatusCode::NOT_FOUND, "no_route", detail)
            })?;
            let path =
                percent_decode_str(rest.split('?').next().unwrap_or_default()).decode_utf8_lossy();
            if path.split(['/', '\\']).any(|part| part == "..") {
                return Err(Refusal::bad("the path leads out of the base URL"));
            }

            let placeholder = key.placeholder.as_str();
            for value in request.headers_mut().values_mut() {
                if let Some(text) = value.to_str().ok().filter(|text| text.contains(token)) {
                    *value = HeaderValue::try_from(text.replace(token, placeholder))
                        .map_err(Refusal::bad)?;
                }
            }
            let path =
                [base.path().trim_end_matches('/'), &rest.replace(token, placeholder)].concat();
            let path = if path.starts_with('/') { path } else { format!("/{path}") };
            *request.uri_mut() = PathAndQuery::try_from(path).map_err(Refusal::bad)?.into();
            Exchange { session: self, rules, origin, is_route: true }.run(request, &until).await
        };
        self.watch(answer, &until).await
    }
}
