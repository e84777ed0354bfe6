//! Doris, and StarRocks, which began as a fork of it. Both answer SQL in MySQL's protocol, and take rows over HTTP by
//! Stream Load.

mod load;
mod table;
mod target;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;
use weir_model::{
    connection::{Connection, ConnectionOptions, redact_url},
    fault::Fault,
    message::{Message, message},
    problem::{Problem, Refusals},
};

use super::{
    Kind, OptionsType,
    mysql::{self, Mysql, first_cells},
    options::{is_plain_web_address, url_problems},
};
use crate::targets::TargetKind;

pub static DORIS: Kind = kind("doris", "Doris");
pub static STARROCKS: Kind = kind("starrocks", "StarRocks");

const fn kind(name: &'static str, title: &'static str) -> Kind {
    Kind {
        name,
        aliases: &[],
        title,
        options: OptionsType::of::<Options>(),
        greet: |connection| Box::pin(greet(connection)),
        tables: Some(|connection| Box::pin(mysql::tables(connection))),
        lookup: None,
        target: Some(TargetKind::of::<target::To>(|connection, mapping| {
            Ok(Box::new(target::open(connection, mapping)?))
        })),
        query: Some(|query, columns| Box::pin(mysql::query::open_as_subquery(query, columns))),
        files: false,
    }
}

/// Which of the two it is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Product {
    Doris,
    StarRocks,
}

/// A frontend of Doris or StarRocks.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Options {
    /// The frontend's SQL address, with the user, the password and the database.
    #[schemars(extend("placeholder" = "mysql://user:password@host:9030/database"))]
    url: String,
    /// The frontend's HTTP address, for Stream Load. Default: the host of `url`, and port 8030.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("placeholder" = "http://host:8030"))]
    load_url: Option<String>,
}

impl ConnectionOptions for Options {
    fn problems(&self) -> Vec<Problem> {
        let mut problems = url_problems("url", &self.url, &["mysql", DORIS.name, STARROCKS.name]);
        let lacks_database = Url::parse(&self.url).is_ok_and(|url| url.path().len() < 2);
        problems.refuse_if(lacks_database, "url", message!("url-without-database"), message!("end-in-database"));
        problems.refuse_if(
            !self.load_url.as_deref().is_none_or(is_plain_web_address),
            "load_url",
            message!("http-address-invalid"),
            message!("write-doris-address"),
        );
        problems
    }

    fn hide_secrets(&mut self) {
        self.url = redact_url(&self.url);
    }

    fn addresses(&self) -> Vec<String> {
        [self.url.clone()].into_iter().chain(self.load_url.clone()).collect()
    }
}

async fn greet(connection: &Connection) -> Result<Message, Fault> {
    let tables = first_cells(&mut Mysql::connect(connection).await?, "show tables").await?.len();
    load::Loader::open(connection)?.ping().await.map_err(|fault| fault.context(Message::verbatim("`load_url`")))?;
    let title = if connection.kind() == DORIS.name { DORIS.title } else { STARROCKS.title };
    Ok(message!("tables-greeting", tables, title))
}
