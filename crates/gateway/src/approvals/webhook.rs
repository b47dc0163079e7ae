//! Telling another system of a waiting approval, signed as Standard Webhooks 1.0 describes.

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use keyfold_broker::{Endpoint, Home, Secret, files, net::Request, pool::now, spawn_blocking};
use serde_json::json;
use sha2::Sha256;

use super::Entry;
use crate::{GatewayError, Shared, quota::Usage};

/// The seconds before each attempt. An approval does not wait for hours, so neither does this.
const PAUSES: [u64; 5] = [0, 1, 5, 30, 120];
const ANSWER_TIME: Duration = Duration::from_secs(15);
const MIN_KEY: usize = 24;
/// How much of a command is sent. The page shows all of it.
const MAX_COMMAND: usize = 8 << 10;

#[derive(Debug)]
pub(crate) struct Webhook {
    url: Endpoint,
    key: Secret,
    /// The gateway's, as people reach it.
    own_url: Endpoint,
}

impl Webhook {
    pub(crate) fn open(
        home: &Home,
        settings: &keyfold_broker::Webhook,
        own_url: Endpoint,
    ) -> Result<Self, GatewayError> {
        let path = home.resolve(&settings.secret_file)?;
        let text = files::read(&path)?;
        let text = text.as_str().trim();
        let key = BASE64_STANDARD.decode(text.strip_prefix("whsec_").unwrap_or(text)).ok();
        let key =
            key.filter(|key| key.len() >= MIN_KEY).ok_or(GatewayError::WebhookSecret(path))?;
        Ok(Self { url: settings.url.clone(), key: key.into(), own_url })
    }

    /// Tries until it is delivered. Drop it once the approval no longer waits.
    pub(super) async fn announce(
        &'static self,
        gateway: Shared,
        usage: Arc<Usage>,
        entry: Arc<Entry>,
        link: String,
    ) {
        let (id, body) = (&entry.waiting.id, self.body(&entry, &link));
        for pause in PAUSES {
            tokio::time::sleep(Duration::from_secs(pause)).await;
            let alone = usage.webhook.clone().lock_owned().await;
            let request = self.signed(id, &body);
            // The attempt keeps the turn, even if nobody waits for it any more.
            let cause = match spawn_blocking(move || (request.send(), alone).0).await {
                Ok(Ok(response)) if (200..300).contains(&response.status) => {
                    return gateway.metrics.webhook("delivered");
                }
                Ok(Ok(response)) => format!("it answered HTTP {}", response.status),
                Ok(Err(error)) => error.to_string(),
                Err(error) => error.to_string(),
            };
            gateway.metrics.webhook("failed");
            tracing::warn!(approval = id, cause, "a webhook was not delivered");
        }
    }

    fn body(&self, entry: &Entry, link: &str) -> String {
        let (waiting, url) = (&entry.waiting, self.own_url.joined(&["approve", link]));
        let mut data = json!(waiting);
        data["url"] = url.url().as_str().into();
        data["command"] =
            waiting.command[..waiting.command.floor_char_boundary(MAX_COMMAND)].into();
        data["command_is_cut"] = (waiting.command.len() > MAX_COMMAND).into();
        json!({"type": "approval.requested", "timestamp": waiting.created_at, "data": data})
            .to_string()
    }

    fn signed(&self, id: &str, body: &str) -> Request {
        let (id, time) = (format!("msg_{id}"), now().to_string());
        let mut mac = Hmac::<Sha256>::new_from_slice(self.key.expose()).expect("it takes any key");
        mac.update(format!("{id}.{time}.{body}").as_bytes());
        let signature = format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()));
        Request::json(self.url.clone(), body.into())
            .header("webhook-id", id.into())
            .header("webhook-timestamp", time.into())
            .header("webhook-signature", signature.into())
            .timeout(ANSWER_TIME)
    }
}
