//! Redis: one server or a proxy, the master that Sentinel names, or a cluster.

use std::time::Duration;

use futures::future::join_all;
use redis::{
    AsyncConnectionConfig, Client, ConnectionInfo, ErrorKind, FromRedisValue, IntoConnectionInfo, Pipeline,
    RedisConnectionInfo, RedisError, Value,
    aio::MultiplexedConnection,
    cluster::ClusterClient,
    cluster_async::ClusterConnection,
    sentinel::{Sentinel, SentinelNodeConnectionInfo},
};
use tokio::sync::Mutex;
use weir_model::{connection::Connection, fault::Fault, message::message};

use super::Options;
use crate::stores::{CONNECT_TIMEOUT, StoreFailure, within};

const RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);
/// Enough to follow a slot that moves. An outage is waited out by whoever asks.
const CLUSTER_RETRIES: u32 = 3;

/// The way to the server.
pub enum Server {
    Single(Client),
    Watched { sentinels: Vec<ConnectionInfo>, name: String, master: SentinelNodeConnectionInfo },
    Cluster(Box<ClusterClient>),
}

/// A connection that is never replaced, so that a key which it watches stays watched.
#[derive(Clone)]
pub enum Link {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Server {
    pub fn of(connection: &Connection) -> Result<Self, Fault> {
        let options: Options = connection.options()?;
        let info = |url: String| {
            let info = url.into_connection_info().map_err(failure)?;
            // A proxy hangs up on the command by which the library would introduce itself.
            let settings = info.redis_settings().clone().set_skip_set_lib_name();
            Ok(info.set_redis_settings(settings))
        };
        let nodes = options.urls().into_iter().map(info).collect::<Result<Vec<_>, StoreFailure>>()?;
        if let Some(name) = options.sentinel {
            let mut master =
                SentinelNodeConnectionInfo::default().set_redis_connection_info(nodes[0].redis_settings().clone());
            if options.url.starts_with("rediss") {
                master = master.set_tls_mode(redis::TlsMode::Secure);
            }
            let login = options
                .sentinel_password
                .into_iter()
                .fold(RedisConnectionInfo::default(), |it, word| it.set_password(word));
            let sentinels = nodes.into_iter().map(|node| node.set_redis_settings(login.clone())).collect();
            return Ok(Self::Watched { sentinels, name, master });
        }
        if !options.cluster {
            return Ok(Self::Single(Client::open(nodes[0].clone()).map_err(failure)?));
        }
        let builder =
            ClusterClient::builder(nodes).connection_timeout(CONNECT_TIMEOUT).response_timeout(RESPONSE_TIMEOUT);
        Ok(Self::Cluster(Box::new(
            builder.retries(CLUSTER_RETRIES).max_retry_wait(1000).min_retry_wait(10).build().map_err(failure)?,
        )))
    }

    /// Sentinel is asked each time, so a new link leads to the new master after a failover.
    pub async fn connect(&self) -> Result<Link, StoreFailure> {
        let client = match self {
            Self::Single(client) => client.clone(),
            Self::Watched { sentinels, name, master } => {
                let find = async { Sentinel::build(sentinels.clone())?.async_master_for(name, Some(master)).await };
                let found = within(RESPONSE_TIMEOUT, async { find.await.map_err(failure) }).await;
                found.map_err(|cause| Fault::from(cause).context(message!("asking-sentinel", name)))?
            }
            Self::Cluster(cluster) => return cluster.get_async_connection().await.map(Link::Cluster).map_err(failure),
        };
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(RESPONSE_TIMEOUT));
        client.get_multiplexed_async_connection_with_config(&config).await.map(Link::Single).map_err(failure)
    }
}

impl Link {
    /// In a cluster each command goes to its key's node, so they run in no order.
    pub async fn run<T: FromRedisValue>(&mut self, commands: &Pipeline) -> Result<T, StoreFailure> {
        let cluster = match self {
            Self::Single(connection) => return commands.query_async(connection).await.map_err(failure),
            Self::Cluster(cluster) => &*cluster,
        };
        let asked = Vec::from_iter(commands.cmd_iter().map(|command| {
            let mut cluster = cluster.clone();
            async move { command.query_async::<Value>(&mut cluster).await }
        }));
        let answers = join_all(asked).await.into_iter().collect::<Result<_, _>>().map_err(failure)?;
        T::from_redis_value(Value::Array(answers)).map_err(|cause| failure(cause.into()))
    }
}

/// One link for many askers, which is made anew after a fault.
pub struct Redis {
    server: Server,
    link: Mutex<Option<Link>>,
}

impl Redis {
    /// Connects when it is first used.
    pub fn open(connection: &Connection) -> Result<Self, Fault> {
        Ok(Self { server: Server::of(connection)?, link: Mutex::default() })
    }

    pub async fn run<T: FromRedisValue>(&self, commands: &Pipeline) -> Result<T, StoreFailure> {
        let mut link = match &mut *self.link.lock().await {
            Some(link) => link.clone(),
            missing => missing.insert(self.server.connect().await?).clone(),
        };
        let failure = match link.run(commands).await {
            Ok(answer) => return Ok(answer),
            Err(failure) => failure,
        };
        self.link.lock().await.take();
        Err(failure)
    }
}

fn failure(error: RedisError) -> StoreFailure {
    let message = message!("redis-says", text = error);
    // A cluster and Sentinel report a refused login only in words.
    let misconfigured = matches!(error.kind(), ErrorKind::AuthenticationFailed | ErrorKind::InvalidClientConfig)
        || ["uthentication", "NOAUTH", "WRONGPASS", "cluster support disabled"]
            .iter()
            .any(|sign| message.mentions(sign));
    let errors = error.into_server_errors();
    match errors.as_deref().and_then(<[_]>::first).map(|(_, first)| (first.code(), first.details())) {
        Some(("WRONGTYPE", details)) => {
            StoreFailure::Refused(message!("redis-says", text = details.unwrap_or("wrong type of key")))
        }
        Some(("MOVED", _)) => Fault::Permanent(message!("redis-is-cluster")).into(),
        Some((code, details)) if misconfigured || code == "NOPERM" => {
            Fault::Permanent(message!("redis-refuses", code, details = details.unwrap_or_default())).into()
        }
        Some((code, details)) => {
            Fault::Transient(message!("redis-refuses", code, details = details.unwrap_or_default())).into()
        }
        None if misconfigured => Fault::Permanent(message).into(),
        None => Fault::Transient(message).into(),
    }
}
