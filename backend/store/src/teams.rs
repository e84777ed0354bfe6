//! Users, projects, the roles that join them, and the credentials that users hold.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use weir_model::{time::Millis, variables::Variables};

use crate::{
    Result, Store, Tx,
    signals::{self, Signal},
};

pub const DEFAULT_PROJECT: &str = "default";

/// What a member may do in a project. Each role includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Reads everything but secrets.
    Viewer,
    /// Also saves, deploys, kills and writes to streams.
    Editor,
    /// Also chooses the members and reads the audit log.
    Admin,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Viewer, Self::Editor, Self::Admin];

    pub fn name(self) -> &'static str {
        match self {
            Self::Viewer => "viewer",
            Self::Editor => "editor",
            Self::Admin => "admin",
        }
    }
}

/// A user, with their roles.
#[derive(Debug, Clone, Serialize, JsonSchema, sqlx::FromRow)]
pub struct User {
    pub name: String,
    /// An admin of the installation may do anything in any project, and alone sets connections and users.
    pub admin: bool,
    /// By project.
    #[sqlx(json)]
    pub roles: BTreeMap<String, Role>,
    pub created_at: Millis,
}

/// A project, with its members.
#[derive(Debug, Clone, Serialize, JsonSchema, sqlx::FromRow)]
pub struct Project {
    pub name: String,
    pub description: String,
    /// Its work runs only on nodes that have all of these labels.
    pub labels: Vec<String>,
    /// What `${var.name}` stands for in its documents.
    #[sqlx(json)]
    pub variables: Variables,
    /// By user.
    #[sqlx(json)]
    pub members: BTreeMap<String, Role>,
}

/// A new project, or changes to one. What is left out stays as it is.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProjectChange {
    /// What the project is for.
    pub description: Option<String>,
    /// Its work runs only on nodes that have all of these labels.
    pub labels: Option<Vec<String>>,
    /// All its variables, each with text, a number or a boolean. What is deployed keeps the values that it has.
    pub variables: Option<Variables>,
    /// Every member's role, by user.
    pub members: Option<BTreeMap<String, Role>>,
}

/// An API token as it is listed, without its secret.
#[derive(Debug, Clone, Serialize, JsonSchema, sqlx::FromRow)]
pub struct Token {
    pub id: i64,
    #[sqlx(rename = "user_name")]
    pub user: String,
    pub label: String,
    pub created_at: Millis,
    pub expires_at: Option<Millis>,
}

/// A session or an API token that is valid now, with its user.
#[derive(Debug, sqlx::FromRow)]
pub struct CredentialHolder {
    #[sqlx(flatten)]
    pub user: User,
    /// Whether it comes from a login, and is no API token.
    pub is_session: bool,
    pub expires_at: Option<Millis>,
}

macro_rules! select_users {
    ($($more:literal,)? then $rest:literal) => {
        concat!(
            "select ",
            $($more,)?
            "name, admin, u.created_at,
               (select coalesce(jsonb_object_agg(project, role), '{}') from members where user_name = name) as roles
             from users u ",
            $rest
        )
    };
}

/// Makes a project if it is new.
pub async fn ensure_project(tx: &mut Tx, name: &str) -> Result<()> {
    sqlx::query("insert into projects (name) values ($1) on conflict do nothing").bind(name).execute(&mut **tx).await?;
    Ok(())
}

/// Makes the user if they are new, and ends their sessions.
pub async fn set_password(tx: &mut Tx, user: &str, hash: &str) -> Result<()> {
    let sql = "insert into users (name, password_hash, admin) values ($1, $2, false)
        on conflict (name) do update set password_hash = $2";
    sqlx::query(sql).bind(user).bind(hash).execute(&mut **tx).await?;
    // A separate statement, so that it also sees the session of a login which committed while the upsert waited.
    sqlx::query("delete from credentials where user_name = $1 and label is null").bind(user).execute(&mut **tx).await?;
    signals::send(tx, &Signal::Access).await
}

/// The user whom an identity provider knows as `subject`.
pub async fn user_of_subject(tx: &mut Tx, subject: &str) -> Result<Option<String>> {
    Ok(sqlx::query_scalar("select name from users where subject = $1").bind(subject).fetch_optional(&mut **tx).await?)
}

/// Makes a user without a password, and says whether the name was free.
pub async fn add_subject(tx: &mut Tx, user: &str, subject: &str) -> Result<bool> {
    let sql =
        "insert into users (name, password_hash, admin, subject) values ($1, '', false, $2) on conflict do nothing";
    Ok(sqlx::query(sql).bind(user).bind(subject).execute(&mut **tx).await?.rows_affected() > 0)
}

pub async fn set_admin(tx: &mut Tx, user: &str, admin: bool) -> Result<()> {
    sqlx::query("update users set admin = $2 where name = $1").bind(user).bind(admin).execute(&mut **tx).await?;
    signals::send(tx, &Signal::Access).await
}

pub async fn set_roles(tx: &mut Tx, user: &str, roles: &BTreeMap<String, Role>) -> Result<()> {
    for project in roles.keys() {
        ensure_project(tx, project).await?;
    }
    sqlx::query("delete from members where user_name = $1").bind(user).execute(&mut **tx).await?;
    sqlx::query("insert into members select key, $1, value from jsonb_each_text($2)")
        .bind(user)
        .bind(Json(roles))
        .execute(&mut **tx)
        .await?;
    signals::send(tx, &Signal::Access).await
}

pub async fn delete_user(tx: &mut Tx, user: &str) -> Result<()> {
    sqlx::query("delete from users where name = $1").bind(user).execute(&mut **tx).await?;
    signals::send(tx, &Signal::Access).await
}

/// Whether an admin is left. They are locked, so that two cannot each remove the other.
pub async fn has_admin(tx: &mut Tx) -> Result<bool> {
    Ok(!sqlx::query("select from users where admin for share").fetch_all(&mut **tx).await?.is_empty())
}

impl Store {
    pub async fn users(&self) -> Result<Vec<User>> {
        Ok(sqlx::query_as(select_users!(then "order by name")).fetch_all(&self.pool).await?)
    }

    pub async fn user(&self, name: &str) -> Result<Option<User>> {
        Ok(sqlx::query_as(select_users!(then "where name = $1")).bind(name).fetch_optional(&self.pool).await?)
    }

    /// The user who holds this credential, while it is valid.
    pub async fn holder(&self, credential: i64) -> Result<Option<CredentialHolder>> {
        let sql = select_users!(
            "label is null as is_session, expires_at, ",
            then "join credentials c on c.user_name = name where id = $1 and (expires_at is null or expires_at > now_ms())"
        );
        Ok(sqlx::query_as(sql).bind(credential).fetch_optional(&self.pool).await?)
    }

    pub async fn password_hash(&self, user: &str) -> Result<Option<String>> {
        let sql = "select password_hash from users where name = $1";
        Ok(sqlx::query_scalar(sql).bind(user).fetch_optional(&self.pool).await?)
    }

    /// Stores a session and gives its id. Gives `None` if `hash` is given and is no longer the user's password hash.
    pub async fn add_session(&self, user: &str, hash: Option<&str>, expires_at: Millis) -> Result<Option<i64>> {
        sqlx::query("delete from credentials where expires_at < now_ms() and label is null")
            .execute(&self.pool)
            .await?;
        let sql = "insert into credentials (user_name, expires_at)
            select name, $3 from users where name = $1 and ($2::text is null or password_hash = $2)
            for share returning id";
        Ok(sqlx::query_scalar(sql).bind(user).bind(hash).bind(expires_at).fetch_optional(&self.pool).await?)
    }

    pub async fn add_token(&self, user: &str, label: &str, expires_at: Option<Millis>) -> Result<i64> {
        let sql = "insert into credentials (user_name, label, expires_at) values ($1, $2, $3) returning id";
        Ok(sqlx::query_scalar(sql).bind(user).bind(label).bind(expires_at).fetch_one(&self.pool).await?)
    }

    pub async fn revoke(&self, credential: i64) -> Result<()> {
        let mut tx = self.begin().await?;
        sqlx::query("delete from credentials where id = $1").bind(credential).execute(&mut *tx).await?;
        signals::send(&mut tx, &Signal::Access).await?;
        Ok(tx.commit().await?)
    }

    /// The API tokens of one user, or of all.
    pub async fn tokens(&self, user: Option<&str>) -> Result<Vec<Token>> {
        let sql =
            "select * from credentials where label is not null and ($1::text is null or user_name = $1) order by id";
        Ok(sqlx::query_as(sql).bind(user).fetch_all(&self.pool).await?)
    }

    pub async fn projects(&self) -> Result<Vec<Project>> {
        let sql = "select *,
                     (select coalesce(jsonb_object_agg(user_name, role), '{}') from members where project = name) as members
                   from projects order by name";
        Ok(sqlx::query_as(sql).fetch_all(&self.pool).await?)
    }

    pub async fn save_project(&self, name: &str, change: &ProjectChange) -> Result<()> {
        let mut tx = self.begin().await?;
        ensure_project(&mut tx, name).await?;
        let sql = "update projects set description = coalesce($2, description), labels = coalesce($3, labels),
                     variables = coalesce($4, variables) where name = $1";
        sqlx::query(sql)
            .bind(name)
            .bind(&change.description)
            .bind(&change.labels)
            .bind(change.variables.as_ref().map(Json))
            .execute(&mut *tx)
            .await?;
        if let Some(members) = &change.members {
            sqlx::query("delete from members where project = $1").bind(name).execute(&mut *tx).await?;
            sqlx::query("insert into members select $1, key, value from jsonb_each_text($2)")
                .bind(name)
                .bind(Json(members))
                .execute(&mut *tx)
                .await?;
        }
        signals::send(&mut tx, &Signal::Access).await?;
        Ok(tx.commit().await?)
    }

    /// The tables in which a project still owns something. Any table of named things with a `project` counts,
    /// so that nothing is left for a later namesake to inherit.
    pub async fn project_holdings(&self, name: &str) -> Result<Vec<String>> {
        let tables: Vec<String> = sqlx::query_scalar(
            "select quote_ident(table_name) from information_schema.columns
             where table_schema = current_schema() and column_name = 'project'
               and exists (select from information_schema.key_column_usage k where k.table_schema = columns.table_schema
                           and k.table_name = columns.table_name and k.column_name = 'name')
               and table_name <> 'work' order by 1",
        )
        .fetch_all(&self.pool)
        .await?;
        let mut holdings = Vec::new();
        for table in tables {
            let sql = sqlx::AssertSqlSafe(format!("select exists (select from {table} where project = $1)"));
            if sqlx::query_scalar(sql).bind(name).fetch_one(&self.pool).await? {
                holdings.push(table);
            }
        }
        Ok(holdings)
    }

    pub async fn delete_project(&self, name: &str) -> Result<()> {
        let mut tx = self.begin().await?;
        sqlx::query("delete from projects where name = $1").bind(name).execute(&mut *tx).await?;
        signals::send(&mut tx, &Signal::Access).await?;
        Ok(tx.commit().await?)
    }
}
