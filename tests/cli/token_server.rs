//! An OAuth token endpoint on loopback whose refresh tokens work once.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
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
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url: url.clone(), state: Arc::default() };
        let copy = Self { url, state: server.state.clone() };
        keyfold_broker::spawn_thread(move || {
            listener.incoming().for_each(|client| copy.serve(client.unwrap()))
        });
        server
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn serve(&self, mut client: TcpStream) {
        let (mut reader, mut request) = (BufReader::new(&client), String::new());
        while reader.read_line(&mut request).unwrap() > 2 {}
        let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
        reader
            .take(length.map_or(0, |text| text.parse().unwrap()))
            .read_to_string(&mut request)
            .unwrap();
        self.state().requests.push(request.clone());
        while self.state().held {
            std::thread::sleep(Duration::from_millis(5));
        }

        let mut state = self.state();
        let (status, body) = if let Some(canned) = state.canned.clone() {
            canned
        } else if request.starts_with("GET /.well-known/openid-configuration") {
            ("200 OK".into(), json!({"token_endpoint": format!("{}/token", self.url)}).to_string())
        } else if request.contains(&format!("fake-key-refresh-{}", state.generation)) {
            state.generation += 1;
            let token = |kind| format!("fake-key-{kind}-{}", state.generation);
            ("200 OK".into(), json!({"access_token": token("access"), "refresh_token": token("refresh"), "expires_in": 3600}).to_string())
        } else {
            (
                "400 Bad Request".into(),
                json!({"error": "invalid_grant", "error_description": request}).to_string(),
            )
        };
        write!(
            client,
            "HTTP/1.1 {status}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
    }
}
