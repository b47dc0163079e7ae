//! An HTTP server on loopback.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
};

/// Starts one and returns its URL. `answer` gets that URL and the whole request, and gives a status
/// line, with any more headers, and a body.
pub(crate) fn serve(
    mut answer: impl FnMut(&str, &str) -> (String, Vec<u8>) + Send + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let own = url.clone();
    keyfold_broker::spawn_thread(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            let (mut reader, mut request) = (BufReader::new(&client), String::new());
            while reader.read_line(&mut request).unwrap() > 2 {}
            let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
            reader
                .take(length.map_or(0, |text| text.parse().unwrap()))
                .read_to_string(&mut request)
                .unwrap();
            let (status, body) = answer(&own, &request);
            let head = format!(
                "HTTP/1.1 {status}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n",
                body.len()
            );
            // The client may have given up.
            drop(client.write_all(&[head.as_bytes(), &body].concat()));
        }
    });
    url
}
