//! The client, against servers on loopback.
#![allow(clippy::unwrap_used)]

use std::{
    io::{Read, Write},
    net::TcpListener,
    thread,
    time::Duration,
};

use keyfold_net::{Endpoint, NetError, Request, Response};

/// Sends a form to a server that writes `answer` and then waits. Returns what the server read too.
fn exchange(answer: &[u8], limit: Duration) -> (Result<Response, NetError>, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/fake-path?fake-query", listener.local_addr().unwrap());
    let request = Request::form(url.parse().unwrap(), &[("a", b"fake&b=c d"), ("e", b"")]);
    thread::scope(|scope| {
        let server = scope.spawn(|| {
            let (mut client, mut seen) = (listener.accept().unwrap().0, vec![0]);
            // The client may leave at any point.
            drop(client.read_exact(&mut seen).and_then(|()| client.write_all(answer)));
            drop(client.read_to_end(&mut seen));
            String::from_utf8_lossy(&seen).into_owned()
        });
        (
            request.header("x-api-key", "fake-key".into()).timeout(limit).send(),
            server.join().unwrap(),
        )
    })
}

const AMPLE: Duration = Duration::from_secs(20);

#[test]
fn a_form_goes_out_and_the_answer_comes_back() {
    let (response, seen) =
        exchange(b"HTTP/1.1 429 No\r\nRetry-After: 7\r\nContent-Length: 2\r\n\r\nhi", AMPLE);
    let response = response.unwrap();
    assert_eq!(
        (response.status, response.retry_after.as_deref(), response.body.expose()),
        (429, Some("7"), &b"hi"[..])
    );
    assert!(
        seen.contains("x-api-key: fake-key\r\n") && seen.ends_with("\r\n\r\na=fake%26b%3Dc+d&e="),
        "{seen}"
    );
}

#[test]
fn each_failure_names_the_host_and_nothing_that_was_sent() {
    let endless = [&b"HTTP/1.1 200 OK\r\n\r\n"[..], &[b'x'; 2 << 20]].concat();
    let cases: [(&[u8], Duration, &str); 5] = [
        (b"", Duration::from_secs(1), "did not answer"),
        (
            b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nslow",
            Duration::from_secs(1),
            "did not answer",
        ),
        (b"HTTP/1.1 308 Moved\r\nLocation: /next\r\nContent-Length: 0\r\n\r\n", AMPLE, "redirect"),
        (&endless, AMPLE, "1 MiB"),
        (b"not HTTP\r\n\r\n", AMPLE, "broke off"),
    ];
    for (answer, limit, cause) in cases {
        let (result, seen) = exchange(answer, limit);
        let error = result.unwrap_err().to_string();
        assert!(
            error.contains(cause) && error.contains("127.0.0.1:") && !error.contains("fake"),
            "{error}"
        );
        assert!(!seen.contains("/next"));
    }
}

#[test]
fn a_credential_travels_in_the_clear_only_on_this_machine() {
    for url in
        ["https://a.example/token", "http://localhost:1/", "http://127.0.0.2/", "http://[::1]/"]
    {
        assert!(url.parse::<Endpoint>().is_ok(), "{url}");
    }
    for url in [
        "http://a.example/",
        "http://localhost.example/",
        "http://127.0.0.1@a.example/",
        "https://u:p@a.example/",
        "ftp://localhost/",
        "a.example",
    ] {
        assert!(url.parse::<Endpoint>().is_err(), "{url}");
    }
}
