//! The commands that talk to a server.

mod configuration;
mod login;
mod send;
mod server;
mod topologies;
mod watch;

use std::io::Write;

use anyhow::Result;

use self::server::ServerArgs;

/// The subcommands that work through a server's REST API.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Logs in at a server, for the commands below
    Login(Remote<login::Args>),
    /// Lists topologies with their status
    List(ServerArgs),
    /// Saves a topology and starts it
    Deploy(Remote<topologies::DeployArgs>),
    /// Stops a topology at a checkpoint
    Kill(Remote<topologies::KillArgs>),
    /// Follows a topology's status, metrics and alerts
    Watch(Remote<watch::Args>),
    /// Appends a file's lines to a built-in stream
    Send(Remote<send::Args>),
    /// Writes the configuration to a folder, without its secrets
    Export(Remote<configuration::ExportArgs>),
    /// Saves the configuration in a folder to the server
    Import(Remote<configuration::ImportArgs>),
}

/// A command's own arguments, together with the flags that say which server it talks to.
#[derive(clap::Args)]
pub struct Remote<A: clap::Args> {
    #[command(flatten)]
    args: A,
    #[command(flatten)]
    target: ServerArgs,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Login(Remote { args, target }) => login::login(&target.connect()?, args).await,
            Self::List(target) => topologies::list(&target.connect()?).await,
            Self::Deploy(Remote { args, target }) => topologies::deploy(&target.connect()?, args).await,
            Self::Kill(Remote { args, target }) => topologies::kill(&target.connect()?, args).await,
            Self::Watch(Remote { args, target }) => watch::watch(&target.connect()?, args).await,
            Self::Send(Remote { args, target }) => send::send(&target.connect()?, args).await,
            Self::Export(Remote { args, target }) => configuration::export(&target.connect()?, args).await,
            Self::Import(Remote { args, target }) => configuration::import(&target.connect()?, args).await,
        }
    }
}

/// Prints a line. Unlike `println!` it does not panic when the reader has gone.
pub fn say(line: impl std::fmt::Display) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{line}")?)
}
