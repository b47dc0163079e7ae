//! An OAuth token endpoint on loopback whose refresh tokens work once.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use serde_json::json;

/// Generation N of the login is `fake-key-access-N` and `fake-key-refresh-N`.
#[derive(Default)]
pub(crate) struct State {
    pub(crate) generation: usize,
    /// Each request, with its headers and body.
    pub(crate) requests: Vec<String>,
    /// A status line, with any more headers, and a body to answer with instead.
    pub(crate) canned: Option<(String, String)>,
    /// While this is set, no request is answered.
    pub(crate) held: bool,
}

pub(crate) struct TokenServer {
    pub(crate) url: String,
    state: Arc<Mutex<State>>,
}

impl TokenServer {
    pub(crate) fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let url = crate::server::serve(move |url, request| {
            shared.lock().unwrap().requests.push(request.into());
            while shared.lock().unwrap().held {
                std::thread::sleep(Duration::from_millis(5));
            }
            let (status, body) = shared.lock().unwrap().answer(url, request);
            (status, body.into())
        });
        Self { url, state }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    fn answer(&mut self, url: &str, request: &str) -> (String, String) {
        if let Some(canned) = self.canned.clone() {
            canned
        } else if request.starts_with("GET /.well-known/openid-configuration") {
            ("200 OK".into(), json!({"token_endpoint": format!("{url}/token")}).to_string())
        } else if request.contains(&format!("fake-key-refresh-{}", self.generation)) {
            self.generation += 1;
            let token = |kind| format!("fake-key-{kind}-{}", self.generation);
            ("200 OK".into(), json!({"access_token": token("access"), "refresh_token": token("refresh"), "expires_in": 3600}).to_string())
        } else {
            (
                "400 Bad Request".into(),
                json!({"error": "invalid_grant", "error_description": request}).to_string(),
            )
        }
    }
}
