//! A socket on the loopback interface, to which a test program reports its progress.

use std::net::{Ipv4Addr, TcpListener};

pub struct EventSocket {
    #[cfg_attr(windows, allow(dead_code))]
    pub listener: TcpListener,
    /// `127.0.0.1:PORT`.
    pub address: String,
}

impl EventSocket {
    /// `None` on Windows, where GoogleTest cannot use one, and where there is no loopback interface.
    pub fn open() -> Option<EventSocket> {
        let listener = cfg!(unix).then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?.ok()?;
        listener.set_nonblocking(true).ok()?;
        Some(EventSocket { address: listener.local_addr().ok()?.to_string(), listener })
    }
}
