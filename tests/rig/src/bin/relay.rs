//! Passes connections on, into or out of the test cluster's private network: `relay FROM TO`.
//!
//! One of the two is a TCP address, and the other is the path of a Unix socket, which both networks can see.

use std::io;

use tokio::{
    io::{AsyncRead, AsyncWrite, copy_bidirectional},
    net::{TcpListener, TcpStream, UnixListener, UnixStream},
};

async fn pass<T: AsyncRead + AsyncWrite + Unpin>(
    mut from: impl AsyncRead + AsyncWrite + Unpin,
    to: impl Future<Output = io::Result<T>>,
) -> io::Result<(u64, u64)> {
    copy_bidirectional(&mut from, &mut to.await?).await
}

#[tokio::main]
async fn main() -> io::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [from, to] = &arguments[..] else { return Err(io::Error::other("usage: relay FROM TO")) };
    if from.starts_with('/') {
        let listener = UnixListener::bind(from)?;
        loop {
            tokio::spawn(pass(listener.accept().await?.0, TcpStream::connect(to.clone())));
        }
    }
    let listener = TcpListener::bind(from).await?;
    println!("{}", listener.local_addr()?);
    loop {
        tokio::spawn(pass(listener.accept().await?.0, UnixStream::connect(to.clone())));
    }
}
