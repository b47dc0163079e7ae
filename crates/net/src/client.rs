use std::{error::Error, path::PathBuf, time::Duration};

use keyfold_core::Secret;
use reqwest::{Method, header::HeaderValue, redirect};
use url::form_urlencoded;
use zeroize::Zeroizing;

use crate::{Endpoint, aside};

const MAX_BODY: usize = 1 << 20;
const MAX_REDIRECTS: usize = 5;

/// A request whose whole answer fits in memory.
#[derive(Clone, Debug)]
pub struct Request {
    endpoint: Endpoint,
    headers: Vec<(&'static str, Secret)>,
    body: Option<Secret>,
    timeout: Duration,
    /// Only a request with no header or body is one.
    is_download: bool,
    limit: usize,
    socket: Option<PathBuf>,
    roots: Option<Vec<u8>>,
}

/// What a server answered.
#[derive(Clone, Debug)]
pub struct Response {
    /// The status, which is never a redirect.
    pub status: u16,
    /// The `Retry-After` header.
    pub retry_after: Option<String>,
    /// The body.
    pub body: Secret,
}

/// Why a request got no answer. It names the host, and no path, query or header.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum NetError {
    #[error("{host} did not answer within {} s", .limit.as_secs_f64())]
    TimedOut { host: String, limit: Duration },
    #[error("{host} answered with a redirect, which a credential never follows")]
    Redirected { host: String },
    #[error("{host} answered with more than {} MiB", .limit >> 20)]
    TooLarge { host: String, limit: usize },
    #[error("cannot reach {host}: {cause}")]
    Failed { host: String, cause: String },
    #[error("the exchange with {host} broke off: {cause}")]
    Broken { host: String, cause: String },
}

impl Request {
    /// A `GET` that may take 20 seconds in all.
    pub fn get(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            headers: Vec::new(),
            body: None,
            timeout: Duration::from_secs(20),
            is_download: false,
            limit: MAX_BODY,
            socket: None,
            roots: None,
        }
    }

    /// A `POST` of a form.
    pub fn form(endpoint: Endpoint, fields: &[(&str, &[u8])]) -> Self {
        let room = fields.iter().map(|(name, value)| name.len() + 3 * value.len() + 2).sum();
        let mut body = String::with_capacity(room);
        for (name, value) in fields {
            body.extend([if body.is_empty() { "" } else { "&" }, name, "="]);
            body.extend(form_urlencoded::byte_serialize(value));
        }
        Self { body: Some(body.into()), ..Self::get(endpoint) }
            .header("content-type", "application/x-www-form-urlencoded".into())
    }

    /// A `POST` of JSON.
    pub fn json(endpoint: Endpoint, body: String) -> Self {
        Self { body: Some(body.into()), ..Self::get(endpoint) }
            .header("content-type", "application/json".into())
    }

    /// Fetches a public file of up to 256 MiB, within ten minutes. Nothing secret is sent, so this
    /// alone follows redirects, to any [`Endpoint`].
    ///
    /// # Errors
    ///
    /// As [`send`](Self::send).
    pub fn download(endpoint: Endpoint) -> Result<Response, NetError> {
        Self { is_download: true, ..Self::get(endpoint) }
            .up_to(256)
            .timeout(Duration::from_secs(600))
            .send()
    }

    /// Adds a header.
    #[must_use]
    pub fn header(mut self, name: &'static str, value: Secret) -> Self {
        self.headers.push((name, value));
        self
    }

    /// Takes an answer of up to this many MiB, in place of 1.
    #[must_use]
    pub fn up_to(self, mib: usize) -> Self {
        Self { limit: mib << 20, ..self }
    }

    /// Sends it to this Unix socket, whatever its host is.
    #[must_use]
    pub fn through(self, socket: PathBuf) -> Self {
        Self { socket: Some(socket), ..self }
    }

    /// Trusts only the certificates in this PEM text.
    #[must_use]
    pub fn trusting(self, roots: Vec<u8>) -> Self {
        Self { roots: Some(roots), ..self }
    }

    /// Sets the time for the whole exchange.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sends it and waits. It runs on a thread of its own, so it is safe inside a runtime, and
    /// dropping a future cannot abandon a single-use token on its way.
    ///
    /// # Errors
    ///
    /// If there is no complete answer in time, or it is a redirect.
    pub fn send(&self) -> Result<Response, NetError> {
        aside(async || tokio::time::timeout(self.timeout, self.exchange()).await)
            .map_err(|error| self.failed(&error))?
            .unwrap_or(Err(NetError::TimedOut { host: self.host(), limit: self.timeout }))
    }

    async fn exchange(&self) -> Result<Response, NetError> {
        let failed = |error: reqwest::Error| self.failed(&error.without_url());
        let method = if self.body.is_some() { Method::POST } else { Method::GET };
        let mut request =
            self.client().map_err(failed)?.request(method, self.endpoint.url().clone());
        for (name, value) in &self.headers {
            let mut value =
                HeaderValue::from_bytes(value.expose()).map_err(|error| self.failed(&error))?;
            value.set_sensitive(true);
            request = request.header(*name, value);
        }
        if let Some(body) = &self.body {
            request = request.body(body.expose().to_vec());
        }

        let failed = |error: reqwest::Error| match (error.is_connect(), failed(error)) {
            (false, NetError::Failed { host, cause }) => NetError::Broken { host, cause },
            (_, error) => error,
        };
        let mut response = request.send().await.map_err(failed)?;
        if response.status().is_redirection() {
            return Err(NetError::Redirected { host: self.host() });
        }
        let mut body = Zeroizing::new(Vec::with_capacity(MAX_BODY));
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > self.limit {
                return Err(NetError::TooLarge { host: self.host(), limit: self.limit });
            }
            body.extend_from_slice(&chunk);
        }
        let retry_after = response.headers().get("retry-after");
        Ok(Response {
            status: response.status().as_u16(),
            retry_after: retry_after.and_then(|value| value.to_str().ok()).map(Into::into),
            body: body.as_slice().into(),
        })
    }

    fn client(&self) -> reqwest::Result<reqwest::Client> {
        let follows = self.is_download;
        let redirects = redirect::Policy::custom(move |attempt| {
            let is_safe = attempt.url().as_str().parse::<Endpoint>().is_ok()
                && attempt.previous().len() <= MAX_REDIRECTS;
            if follows && is_safe { attempt.follow() } else { attempt.stop() }
        });
        let mut client = reqwest::Client::builder()
            .user_agent(concat!("keyfold/", env!("CARGO_PKG_VERSION")))
            .redirect(redirects)
            // So that a request which never left can be told from one with no answer.
            .connect_timeout(self.timeout.mul_f32(0.9));
        if self.endpoint.is_loopback() {
            client = client.no_proxy();
        }
        if self.endpoint.url().scheme() == "http" && !follows {
            client = client.tls_certs_only([]);
        }
        if let Some(roots) = &self.roots {
            client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(roots)?);
        }
        if let Some(socket) = &self.socket {
            client = client.unix_socket(socket.clone());
        }
        client.build()
    }

    fn host(&self) -> String {
        self.endpoint.url().authority().into()
    }

    fn failed(&self, error: &dyn Error) -> NetError {
        let root = std::iter::successors(Some(error), |error| (*error).source()).last();
        NetError::Failed { host: self.host(), cause: root.unwrap_or(error).to_string() }
    }
}
