//! A TCP relay that adds latency without limiting how much is in flight.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

const READ_BYTES: usize = 16 * 1024;

pub async fn relay(
    listen: SocketAddr,
    upstream: SocketAddr,
    one_way: Duration,
) -> anyhow::Result<()> {
    let listener = TcpListener::bind(listen).await?;
    loop {
        let (client, _) = listener.accept().await?;
        let server = TcpStream::connect(upstream).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (from_client, to_client) = client.into_split();
        let (from_server, to_server) = server.into_split();
        tokio::spawn(copy_late(from_client, to_server, one_way));
        tokio::spawn(copy_late(from_server, to_client, one_way));
    }
}

async fn copy_late(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    delay: Duration,
) -> io::Result<()> {
    let (depart, mut in_flight) = mpsc::unbounded_channel();
    let read = async move {
        loop {
            let mut chunk = BytesMut::with_capacity(READ_BYTES);
            let closed = from.read_buf(&mut chunk).await? == 0;
            if closed || depart.send((Instant::now() + delay, chunk)).is_err() {
                return io::Result::Ok(());
            }
        }
    };
    let write = async move {
        while let Some((arrival, chunk)) = in_flight.recv().await {
            sleep_until(arrival).await;
            to.write_all(&chunk).await?;
        }
        Ok(())
    };
    tokio::try_join!(read, write).map(|_| ())
}
