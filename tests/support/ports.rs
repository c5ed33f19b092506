//! Loopback ports for servers that cannot pick their own.

use std::net::{Ipv4Addr, UdpSocket};
use std::ops::Range;
use std::sync::Mutex;

use tokio::net::TcpSocket;

/// Below the ports that systems hand to outgoing connections, and so is Redis Cluster's bus,
/// which adds 10,000.
const PORTS: Range<u16> = 20_000..22_700;

/// A TCP port that is free now, and that no other test is given while this process lives.
///
/// The claim is a UDP socket on the same number. It keeps out other threads and other test
/// processes alike, and holds while a server is down between a kill and a restart.
pub fn free_port() -> u16 {
    static CLAIMS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    let (port, claim) = PORTS
        .into_iter()
        .find_map(|port| {
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
            // Not listening: a child that another test is starting holds a copy for a moment.
            let probe = TcpSocket::new_v4().unwrap();
            probe.set_reuseaddr(true).unwrap();
            probe.bind((Ipv4Addr::LOCALHOST, port).into()).ok()?;
            Some((port, claim))
        })
        .expect("a free loopback port");
    CLAIMS.lock().unwrap().push(claim);
    port
}
