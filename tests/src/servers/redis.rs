use ::redis::{RedisResult, aio::MultiplexedConnection};

super::kind!(Redis, RedisKind, "redis", Redis::try_connect);

impl Redis {
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub async fn connect(&self) -> MultiplexedConnection {
        self.try_connect().await.expect("a connection to Redis")
    }

    async fn try_connect(&self) -> RedisResult<MultiplexedConnection> {
        let patient = ::redis::AsyncConnectionConfig::new().set_response_timeout(Some(crate::DEADLINE));
        let client = ::redis::Client::open(self.url())?;
        let mut connection = client.get_multiplexed_async_connection_with_config(&patient).await?;
        ::redis::cmd("DBSIZE").exec_async(&mut connection).await?;
        Ok(connection)
    }
}
