//! The port, with or without TLS. It is taken first, so that a busy one is reported before anything starts.

use std::{
    io::ErrorKind,
    net::{SocketAddr, TcpListener},
};

use anyhow::{Context, Result, anyhow};
use axum::Router;
use axum_server::{
    Handle,
    accept::NoDelayAcceptor,
    tls_openssl::{OpenSSLAcceptor, OpenSSLConfig},
};
use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};

use super::ServeArgs;

const OPEN_FILES: rlim_t = 10_000;

/// The server's bound socket, with its TLS settings.
pub struct Listener {
    socket: TcpListener,
    tls: Option<OpenSSLConfig>,
}

impl Listener {
    pub fn bind(args: &ServeArgs) -> Result<Self> {
        allow_many_sockets();
        let socket = TcpListener::bind(&args.listen).map_err(|cause| match cause.kind() {
            ErrorKind::AddrInUse => {
                anyhow!("the address {} is in use; stop what listens there, or give another `--listen`", args.listen)
            }
            _ => anyhow!("cannot listen on {}: {cause}", args.listen),
        })?;
        socket.set_nonblocking(true)?;
        let tls = args.tls_cert.as_ref().zip(args.tls_key.as_ref()).map(|(chain, key)| {
            let unreadable =
                || format!("{} and {} are not a PEM certificate and its key", chain.display(), key.display());
            OpenSSLConfig::from_pem_chain_file(chain, key).with_context(unreadable)
        });
        Ok(Self { socket, tls: tls.transpose()? })
    }

    pub fn url(&self) -> Result<String> {
        Ok(format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.socket.local_addr()?))
    }

    pub async fn serve(self, router: Router, handle: Handle<SocketAddr>) -> std::io::Result<()> {
        let service = router.into_make_service_with_connect_info::<SocketAddr>();
        let server = axum_server::from_tcp(self.socket)?.handle(handle);
        match self.tls {
            Some(tls) => server.acceptor(OpenSSLAcceptor::new(tls).acceptor(NoDelayAcceptor)).serve(service).await,
            None => server.acceptor(NoDelayAcceptor).serve(service).await,
        }
    }
}

/// Raises the limit on open files. Under the usual 1024, WebSockets could leave none for checkpoints.
fn allow_many_sockets() {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        setrlimit(Resource::RLIMIT_NOFILE, hard.min(OPEN_FILES).max(soft), hard).ok();
    }
}
