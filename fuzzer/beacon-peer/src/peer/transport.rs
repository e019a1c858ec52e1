//! TCP from a loopback address of the peer's own, under noise and either multiplexer.

use anyhow::Result;
use libp2p::core::muxing::StreamMuxerBox;
use libp2p::core::transport::{Boxed, DialOpts, ListenerId, TransportError, TransportEvent};
use libp2p::core::upgrade::{SelectUpgrade, Version};
use libp2p::futures::future::BoxFuture;
use libp2p::futures::{AsyncRead, AsyncWrite, FutureExt};
use libp2p::identity::Keypair;
use libp2p::tcp::tokio::TcpStream;
use libp2p::{Multiaddr, PeerId, Transport, noise, yamux};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::task::{Context, Poll};
use tokio::net::TcpSocket;

/// It reaches one node, whatever address libp2p is given. A node bans by address, and libp2p's own
/// transport cannot choose the one that it dials from.
pub(super) struct Route {
    pub from: Ipv4Addr,
    pub to: SocketAddr,
}

impl Route {
    pub(super) fn secured(
        self,
        key: &Keypair,
    ) -> Result<Boxed<(PeerId, StreamMuxerBox)>, noise::Error> {
        let multiplexers =
            SelectUpgrade::new(yamux::Config::default(), libp2p_mplex::Config::new());
        let secured = self.upgrade(Version::V1).authenticate(noise::Config::new(key)?);
        let multiplexed = secured.multiplex(multiplexers);
        Ok(Transport::boxed(multiplexed.map(|(peer, muxer), _| (peer, StreamMuxerBox::new(muxer)))))
    }
}

impl Transport for Route {
    type Output = QuickAckStream;
    type Error = io::Error;
    type ListenerUpgrade = Self::Dial;
    type Dial = BoxFuture<'static, io::Result<QuickAckStream>>;

    fn dial(&mut self, _: Multiaddr, _: DialOpts) -> Result<Self::Dial, TransportError<io::Error>> {
        let Self { from, to } = *self;
        let connect = async move {
            let socket = TcpSocket::new_v4()?;
            socket.bind((from, 0).into())?;
            socket.set_nodelay(true)?;
            socket.connect(to).await.map(|stream| QuickAckStream(TcpStream(stream)))
        };
        Ok(connect.boxed())
    }

    fn listen_on(
        &mut self,
        _: ListenerId,
        address: Multiaddr,
    ) -> Result<(), TransportError<io::Error>> {
        Err(TransportError::MultiaddrNotSupported(address))
    }

    fn remove_listener(&mut self, _: ListenerId) -> bool {
        false
    }

    fn poll(self: Pin<&mut Self>, _: &mut Context) -> Poll<TransportEvent<Self::Dial, io::Error>> {
        Poll::Pending
    }
}

/// A node may hold its next small write until the last is acknowledged, which Linux delays by 40 ms.
pub(super) struct QuickAckStream(TcpStream);

impl AsyncRead for QuickAckStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let read = Pin::new(&mut self.0).poll_read(context, buffer);
        // The setting does not last.
        read.map(|count| self.0.0.set_quickack(true).and(count))
    }
}

impl AsyncWrite for QuickAckStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_close(context)
    }
}
