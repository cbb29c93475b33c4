//! Relays a WebSocket, and ends it at the first message that the client may not send.

use std::io;

use harness_model::network::Access;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, copy, split};

/// Returns whether it ended at a message that is not allowed.
pub(super) async fn relay(client: Upgraded, server: Upgraded, access: Access) -> bool {
    let (from_client, mut to_client) = split(TokioIo::new(client));
    let (mut from_server, to_server) = split(TokioIo::new(server));
    tokio::select! {
        sent = send_frames(BufReader::new(from_client), to_server, access) => sent.is_ok(),
        _ = copy(&mut from_server, &mut to_client) => false,
    }
}

/// Succeeds only by meeting a frame that is not allowed.
async fn send_frames(
    mut client: impl AsyncRead + Unpin,
    mut server: impl AsyncWrite + Unpin,
    access: Access,
) -> io::Result<()> {
    loop {
        let mut head = vec![0; 2];
        client.read_exact(&mut head).await?;
        let needed = match head[0] & 0x0f {
            0x8..=0xa => Access::ReadOnly,
            0x0 | 0x1 => Access::ReadWrite,
            _ => Access::Full,
        };
        if access < needed {
            return Ok(());
        }
        let (length_bytes, short_length) = match head[1] & 0x7f {
            126 => (2, 0),
            127 => (8, 0),
            length => (0, u64::from(length)),
        };
        let mask_bytes = if head[1] & 0x80 == 0 { 0 } else { 4 };
        head.resize(2 + length_bytes + mask_bytes, 0);
        client.read_exact(&mut head[2..]).await?;
        let length = head[2..2 + length_bytes]
            .iter()
            .fold(short_length, |sum, &byte| sum << 8 | u64::from(byte));
        server.write_all(&head).await?;
        copy(&mut (&mut client).take(length), &mut server).await?;
        server.flush().await?;
    }
}
