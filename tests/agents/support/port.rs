//! Loopback ports that no other test can take.

use tokio::net::TcpSocket;

/// Returns a free port, and a socket that must be kept for as long as the port is needed. A socket
/// that is bound and not listening keeps the port from other tests, and still lets an agent listen
/// on it any number of times.
pub fn reserve_port() -> (TcpSocket, u16) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}
