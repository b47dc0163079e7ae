//! Cleaning what a server sends on a WebSocket. What the client sends passes as it is.

use std::{io, sync::Arc};

use keyfold_net::Socket;
use keyfold_redact::Eraser;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};

/// A larger frame goes on in fragments.
const MAX_FRAME: u64 = 1 << 20;
const FINAL: u8 = 0x80;
const CONTROL: u8 = 0x08;
/// The bits of extensions, such as compression, and of a mask. Either would hide a key.
const HIDING: u16 = 0x7080;

pub(crate) async fn relay(
    client: impl Socket,
    server: impl Socket,
    eraser: Arc<Eraser>,
) -> io::Result<()> {
    let ((mut asks, hears), (says, mut told)) =
        (tokio::io::split(client), tokio::io::split(server));
    let up = async {
        tokio::io::copy(&mut asks, &mut told).await?;
        told.shutdown().await?;
        std::future::pending().await
    };
    tokio::select! {
        broken = up => broken,
        ended = down(BufReader::new(says), BufWriter::new(hears), eraser) => ended,
    }
}

async fn down(
    mut server: impl AsyncRead + Unpin,
    mut client: impl AsyncWrite + Unpin,
    eraser: Arc<Eraser>,
) -> io::Result<()> {
    let (mut message, mut payload) = (eraser.clone().stream(), Vec::new());
    while let Ok(head) = server.read_u16().await {
        let [mut kind, len] = head.to_be_bytes();
        let is_control = kind & CONTROL != 0;
        let mut left = match len {
            _ if head & HIDING != 0 => return Err(io::ErrorKind::InvalidData.into()),
            126 if !is_control => server.read_u16().await?.into(),
            127 if !is_control => server.read_u64().await?,
            len => len.into(),
        };
        let is_final = kind & FINAL != 0;
        loop {
            payload.resize(left.min(MAX_FRAME) as usize, 0);
            left -= server.read_exact(&mut payload).await? as u64;
            let ends = is_final && left == 0;
            let clean =
                if is_control { eraser.erase(&payload) } else { message.feed(&payload, ends) };
            client.write_u8(kind & !FINAL | if ends { FINAL } else { 0 }).await?;
            match clean.len() {
                len @ ..126 => client.write_u8(len as u8).await?,
                len @ ..0x1_0000 => client.write_all(&[126, (len >> 8) as u8, len as u8]).await?,
                len => {
                    client.write_all(&[&[127][..], &(len as u64).to_be_bytes()].concat()).await?
                }
            }
            client.write_all(&clean).await?;
            client.flush().await?;
            if left == 0 {
                break;
            }
            kind = 0;
        }
    }
    client.shutdown().await
}
