//! Carries a node's requests to the server, and the answers back.

use libp2p::futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use libp2p::request_response::Codec;
use std::io::{ErrorKind, Result};

/// No honest request or response comes near it.
const MAX_STREAM: u64 = 64 << 20;

#[derive(Clone, Default)]
pub(super) struct RequestCodec;

impl Codec for RequestCodec {
    type Protocol = String;
    /// With its protocol.
    type Request = (String, Vec<u8>);
    type Response = Vec<Vec<u8>>;

    async fn read_request<T: AsyncRead + Unpin + Send>(
        &mut self,
        protocol: &String,
        stream: &mut T,
    ) -> Result<Self::Request> {
        Ok((protocol.clone(), read_all(stream).await?))
    }

    /// Each chunk gets frames of its own, as nodes send them. Lodestar 1.5 reads no others.
    async fn write_response<T: AsyncWrite + Unpin + Send>(
        &mut self,
        _: &String,
        stream: &mut T,
        chunks: Self::Response,
    ) -> Result<()> {
        for chunk in chunks {
            stream.write_all(&chunk).await?;
        }
        Ok(())
    }

    async fn read_response<T>(&mut self, _: &String, _: &mut T) -> Result<Self::Response> {
        Err(ErrorKind::Unsupported.into())
    }

    async fn write_request<T>(&mut self, _: &String, _: &mut T, _: Self::Request) -> Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}

pub(super) async fn read_all(stream: impl AsyncRead + Unpin) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.take(MAX_STREAM).read_to_end(&mut bytes).await.map(|_| bytes)
}
