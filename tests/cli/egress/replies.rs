//! What comes back from a bound host.

use std::{
    io::{BufRead, Read},
    sync::{Mutex, mpsc},
};

use async_compression::tokio::write::{BrotliEncoder, GzipEncoder, ZlibEncoder, ZstdEncoder};
use tokio::io::AsyncWriteExt;

use super::harness::{Inside, Message, REAL, Server, Wire, chunk, say, send};
use crate::support::PATIENCE;

const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n";

/// One piece of output for each of input, and one for the end.
fn compressed(coding: &str, pieces: &[&[u8]]) -> Vec<Vec<u8>> {
    macro_rules! with {
        ($encoder:ident) => {{
            let (mut encoder, mut out) = ($encoder::new(Vec::new()), Vec::new());
            for piece in pieces {
                encoder.write_all(piece).await.and(encoder.flush().await).unwrap();
                out.push(std::mem::take(encoder.get_mut()));
            }
            encoder.shutdown().await.unwrap();
            [out, vec![encoder.into_inner()]].concat()
        }};
    }
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        match coding {
            "gzip" => with!(GzipEncoder),
            "deflate" => with!(ZlibEncoder),
            "br" => with!(BrotliEncoder),
            "zstd" => with!(ZstdEncoder),
            _ => pieces.iter().map(|piece| piece.to_vec()).collect(),
        }
    })
}

fn read_to(wire: &mut Wire, end: &str) -> String {
    let mut seen = String::new();
    while !seen.contains(end) {
        assert!(wire.read_line(&mut seen).unwrap() > 0, "{seen}");
    }
    seen
}

#[test]
fn the_status_line_headers_body_and_trailers_are_cleaned() {
    let server = Server::new("https", |_, wire| {
        send(
            wire,
            format!(
                "HTTP/1.1 200 {REAL}\r\nx-echo: a {REAL}\r\nx-{REAL}: 1\r\ntrailer: x-late\r\ntransfer-encoding: chunked\r\n\r\n"
            ),
        );
        format!("{REAL} fake-db-password {REAL}")
            .bytes()
            .for_each(|byte| _ = send(wire, chunk([byte])));
        send(wire, format!("0\r\nx-late: {REAL}\r\n\r\n"))
    });
    let scratch = server.bound("");
    let inside = Inside::new(&scratch, &[]);
    let (own, reply) = (&inside.env["API_KEY"], inside.client.get(&server.url, "te: trailers"));
    assert_eq!(reply.is("200"), format!("{own} **************** {own}"));
    assert!(!reply.head.contains("fake"));
    assert_eq!((reply.header("x-echo"), reply.header("x-late")), (&*format!("a {own}"), &**own));
}

#[test]
fn a_compressed_reply_is_decoded_or_refused() {
    let server = Server::new("https", |request, wire| {
        let codings = request.word()[1..].replace('+', ", ");
        let plain = format!("{} {REAL}", "text ".repeat(50_000)).into_bytes();
        let body =
            codings.split(", ").fold(plain, |body, coding| compressed(coding, &[&body]).concat());
        let cut = body.len() - if request.header("x-cut").is_empty() { 0 } else { 9 };
        say(wire, &format!("200 OK\r\ncontent-encoding: {}", codings.to_uppercase()), &body[..cut])
    });
    let scratch = server.bound("");
    let inside = Inside::new(&scratch, &[]);
    let get = |codings: &str, more: &str| {
        inside
            .client
            .get(&format!("{}/{codings}", server.url), &format!("accept-encoding: gzip\n{more}"))
    };
    for codings in ["gzip", "deflate", "br", "zstd", "identity", "gzip+br"] {
        let reply = get(codings, "");
        assert!(
            reply.is("200") == format!("{} {}", "text ".repeat(50_000), inside.env["API_KEY"]),
            "{codings}"
        );
        assert_eq!(server.seen()[0].header("accept-encoding"), "identity");
    }
    assert!(
        ["gzip", "deflate", "br", "zstd"].iter().all(|coding| get(coding, "x-cut: 1").is_broken)
    );
    assert!(
        ["compress", "gzip+gzip+gzip"]
            .iter()
            .all(|codings| get(codings, "").is("502").contains("encoding"))
    );
}

#[test]
fn each_event_arrives_before_the_next_is_written() {
    let (next, wanted) = mpsc::channel::<()>();
    let wanted = Mutex::new(wanted);
    let server = Server::new("https", move |request, wire| {
        let coding = &request.word()[1..];
        send(
            wire,
            format!(
                "{CHUNKED}content-type: text/event-stream\r\ncontent-encoding: {coding}\r\n\r\n"
            ),
        );
        for piece in compressed(
            coding,
            &[b"data: one sk-proj-\n\n", format!("data: two {REAL}\n\n").as_bytes()],
        ) {
            wanted.lock().unwrap().recv_timeout(PATIENCE).unwrap();
            send(wire, chunk(piece));
        }
        false
    });
    let scratch = server.bound("");
    let inside = Inside::new(&scratch, &[]);
    for coding in ["identity", "gzip", "br", "zstd"] {
        let mut wire = inside.client.begin("GET", &format!("{}/{coding}", server.url), "").unwrap();
        Message::head_of(&mut wire).unwrap();
        for event in ["one sk-proj-".into(), format!("two {}", inside.env["API_KEY"])] {
            next.send(()).unwrap();
            read_to(&mut wire, &format!("data: {event}\n\n"));
        }
        (coding != "identity").then(|| next.send(()));
    }
}

#[test]
fn a_broken_stream_ends_as_an_error_and_a_dead_server_as_a_502() {
    let server = Server::new("https", |request, wire| {
        let piece = format!("data: one\n\n{}", &REAL[..30]);
        match request.word() {
            "/chunked" => send(wire, [format!("{CHUNKED}\r\n").as_bytes(), &chunk(piece)].concat()),
            "/length" => {
                send(wire, format!("HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{piece}"))
            }
            "/unframed" => send(wire, format!("HTTP/1.0 200 OK\r\n\r\nall {REAL}")),
            _ => true,
        };
        false
    });
    let gone = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let scratch = server.bound("");
    let inside = Inside::new(&scratch, &[]);
    let get = |path: &str| {
        inside.client.get(&format!("{}/{path}", server.url), &inside.bearer("API_KEY"))
    };
    for reply in ["chunked", "length"].map(get) {
        assert_eq!((reply.word(), &*reply.text(), reply.is_broken), ("200", "data: one\n\n", true));
    }
    assert_eq!(get("unframed").is("200"), format!("all {}", inside.env["API_KEY"]));
    assert!(get("nothing").is("502").contains("gave no reply"));
    for url in ["http", "https"].map(|scheme| format!("{scheme}://{gone}")) {
        assert!(
            inside
                .client
                .get(&url, "")
                .is("502")
                .contains(&format!("{gone} cannot be reached: Connection refused"))
        );
    }
}

#[test]
fn an_upload_keeps_its_framing_and_its_bytes() {
    let server = Server::new("https", |request, wire| say(wire, "200 OK", &request.body));
    let scratch = server.bound("");
    let inside = Inside::new(&scratch, &[]);
    let mut rng = fastrand::Rng::with_seed(1);
    let body: Vec<_> = (0..6 << 20).map(|_| rng.u8(..)).collect();
    let reply = inside.client.post(&server.url, &inside.bearer("API_KEY"), &body);
    let seen = &server.seen()[0];
    assert_eq!([seen.header("content-length"), reply.header("content-length")], ["6291456"; 2]);
    assert!(seen.header("transfer-encoding").is_empty() && reply.body == body);

    let chunks = [chunk("one "), chunk("two"), chunk("")].concat();
    assert_eq!(
        inside.client.post(&server.url, "transfer-encoding: chunked", chunks).is("200"),
        "one two"
    );
    inside.client.post(&server.url, "", "").is("200");
    let mut wire = inside.client.begin("GET", &server.url, "transfer-encoding: chunked").unwrap();
    send(&mut wire, [chunk("query"), chunk("")].concat());
    assert_eq!(Message::read(&mut wire).unwrap().is("200"), "query");
    assert_eq!(server.seen()[1].header("content-length"), "0");
}

#[test]
fn ranges_cannot_cut_the_key_into_pieces() {
    let file = |key: &str| format!("{0}{key}{0}", "0123456789".repeat(300));
    let server = Server::new("https", move |request, wire| {
        let (whole, asked) = (
            file(REAL),
            ["range", "x-ms-range"]
                .iter()
                .find_map(|name| request.header(name).strip_prefix("bytes=")),
        );
        let (first, last) = match asked.and_then(|range| range.split_once('-')) {
            None => return say(wire, "200 OK", whole),
            Some(("", count)) => {
                (whole.len().saturating_sub(count.parse().unwrap()), whole.len() - 1)
            }
            Some((first, last)) => {
                (first.parse().unwrap(), last.parse().unwrap_or(usize::MAX).min(whole.len() - 1))
            }
        };
        say(
            wire,
            &format!("206 Partial Content\r\ncontent-range: bytes {first}-{last}/{}", whole.len()),
            &whole[first..=last],
        )
    });
    let scratch = server.bound("");
    let inside = Inside::new(&scratch, &[]);
    let (clean, len) = (file(&inside.env["API_KEY"]), 6000 + REAL.len());
    inside.client.get(&server.url, "x-ms-range: bytes=0-3020").is("502");
    let get = |range: &str| inside.client.get(&server.url, &format!("range: bytes={range}"));
    for (asked, part) in [
        ("0-0", 0..1),
        ("2990-3020", 2990..3021),
        ("3021-", 3021..len),
        ("-3010", len - 3010..len),
        ("6000-99999", 6000..len),
    ] {
        let reply = get(asked);
        assert_eq!(
            reply.header("content-range"),
            format!("bytes {}-{}/{len}", part.start, part.end - 1)
        );
        assert_eq!(reply.is("206"), clean[part]);
    }
    assert_eq!(
        (get(&format!("{len}-")).is("416"), get("0-3020,3021-4000").is("200")),
        (String::new(), clean)
    );
}

#[test]
fn a_websocket_gets_the_key_and_its_messages_are_cleaned() {
    let frame = |kind: u8, text: &str| [&[kind, text.len() as u8], text.as_bytes()].concat();
    let server = Server::new("https", move |_, wire| {
        send(
            wire,
            "HTTP/1.1 101 Switching Protocols\r\nupgrade: websocket\r\nconnection: Upgrade\r\n\r\n",
        );
        let mut hello = [0; 8];
        wire.read_exact(&mut hello).unwrap();
        let split = [
            frame(0x01, &format!("a {}", &REAL[..20])),
            frame(0x89, REAL),
            frame(0x80, &REAL[20..]),
        ];
        send(
            wire,
            [
                frame(0x81, std::str::from_utf8(&hello[6..]).unwrap()),
                split.concat(),
                frame(0xc1, REAL),
            ]
            .concat(),
        );
        false
    });
    let scratch = server.bound("");
    let inside = Inside::new(&scratch, &[]);
    let offer = format!(
        "connection: Upgrade\nupgrade: websocket\nsec-websocket-extensions: permessage-deflate\n{}",
        inside.bearer("API_KEY")
    );
    let mut wire = inside.client.begin("GET", &server.url, &offer).unwrap();
    assert_eq!(Message::head_of(&mut wire).unwrap().header("upgrade"), "websocket");
    send(&mut wire, b"\x81\x82\0\0\0\0hi");
    let (mut heard, own) = (Vec::new(), &inside.env["API_KEY"]);
    // A frame that is compressed ends it.
    assert!(wire.read_to_end(&mut heard).is_err());
    assert_eq!(
        heard,
        [frame(0x81, "hi"), frame(0x01, "a "), frame(0x89, own), frame(0x80, own)].concat()
    );
    let seen = &server.seen()[0];
    assert!(
        seen.header("authorization").ends_with(REAL)
            && seen.header("sec-websocket-extensions").is_empty()
    );
}
