//! Using HDFS with a job's delegation tokens. The HDFS client takes tokens only from one file for
//! the whole process, so each task gets a process of its own, with no other credential in reach.
//!
//! That process has the tokens as its standard input. It writes a file's content to its standard
//! output, and its result as the last line of its standard error.

use std::fs::File;
use std::io::{self, Write};
use std::net::ToSocketAddrs;
use std::process::Stdio;
use std::sync::OnceLock;
use std::{env, fs};

use anyhow::{Context, Result, anyhow};
use creel_yarn::messages::{Credentials, Token};
use hdfs_native::HdfsError;
use rustix::fs::{MemfdFlags, memfd_create};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use crate::hadoop_conf::{HadoopConf, NAME_NODE_PORT};
use crate::identity::SignIn;
use crate::{Address, Identity, Place, is_passing};

/// It stays this build even after an upgrade has replaced the file.
const THIS_PROGRAM: &str = "/proc/self/exe";
const TOKEN_FILE: &str = "/proc/self/fd/0";
const LONGEST_RESULT: u64 = 64 << 20;

static SUBCOMMAND: OnceLock<&str> = OnceLock::new();

/// Says that this program calls [`serve_delegated`] when it is run with `subcommand` and one more
/// argument. Until then, a secured HDFS cannot be used for jobs.
pub fn delegate_to(subcommand: &'static str) {
    SUBCOMMAND.get_or_init(|| subcommand);
}

#[derive(Serialize, Deserialize)]
pub enum Task {
    Download,
    Tree,
    Read(u64),
    Clear,
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failed {
    message: String,
    pub is_passing: bool,
}

pub struct Delegate {
    address: Address,
    user: String,
    credentials: Vec<u8>,
}

impl Delegate {
    pub fn new(address: &Address, user: &str, credentials: Vec<u8>) -> Self {
        Self { address: address.clone(), user: user.into(), credentials }
    }

    pub fn within(&self, name: &str) -> Self {
        Self::new(&self.address.join(name), &self.user, self.credentials.clone())
    }

    /// The process has the rights of the calling thread.
    pub async fn run<T: DeserializeOwned>(&self, task: Task, into: &mut impl Write) -> Result<T> {
        let subcommand = SUBCOMMAND.get().context("this program cannot use HDFS's tokens")?;
        let mut tokens = File::from(memfd_create("tokens", MemfdFlags::CLOEXEC)?);
        tokens.write_all(&self.credentials)?;
        let kept = ["HADOOP_CONF_DIR", "HADOOP_HOME"].map(|it| Some((it, env::var_os(it)?)));
        let mut process = Command::new(THIS_PROGRAM)
            .arg0("creel")
            .args([subcommand, &*json!([self.address.to_string(), self.user, task]).to_string()])
            .env_clear()
            .envs(kept.into_iter().flatten())
            .env("HADOOP_TOKEN_FILE_LOCATION", TOKEN_FILE)
            .envs([("KRB5CCNAME", "MEMORY:none"), ("KRB5_CLIENT_KTNAME", "MEMORY:none")])
            .env("KRB5_CONFIG", "/dev/null")
            .stdin(tokens)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .context(
                "cannot start the process that reads HDFS; every user must be able to run creel",
            )?;
        let (mut content, said) = process.stdout.take().zip(process.stderr.take()).expect("piped");
        let (mut chunk, mut said, mut text) =
            (vec![0; 64 << 10], said.take(LONGEST_RESULT), vec![]);
        let copy = async {
            while let count @ 1.. = content.read(&mut chunk).await? {
                into.write_all(&chunk[..count])?;
            }
            Ok(())
        };
        tokio::try_join!(copy, said.read_to_end(&mut text))?;
        let (status, text) = (process.wait().await?, String::from_utf8_lossy(&text));
        let result = serde_json::from_str::<Result<T, Failed>>(text.lines().last().unwrap_or(""));
        Ok(result
            .map_err(|_| anyhow!("the HDFS client ended with {status}: {:.500}", text.trim()))??)
    }
}

/// The other end of [`delegate_to`].
pub fn serve_delegated(request: &str) -> Result<()> {
    let (address, user, task): (String, String, Task) = serde_json::from_str(request)?;
    let address: Address = address.parse().map_err(anyhow::Error::msg)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(perform(&address, &user, task)).map_err(|error| Failed {
        is_passing: is_passing(&error),
        message: explain(&error, &address),
    });
    io::stdout().flush()?;
    Ok(writeln!(io::stderr(), "\n{}", serde_json::to_string(&result)?)?)
}

async fn perform(address: &Address, user: &str, task: Task) -> Result<Value> {
    let given = Credentials::from_file(&fs::read(TOKEN_FILE)?)?;
    fs::write(TOKEN_FILE, under_every_name(given, &address.authority).to_file())?;
    let identity = Identity { user, environment: &Default::default() };
    let place = Place::open_with(address, &identity, SignIn::Tokens)?;
    Ok(match task {
        Task::Download => json!(place.download(&mut io::stdout()).await?),
        Task::Tree => {
            json!(place.tree().await?.map(|files| Vec::from_iter(files.into_iter().map(|it| it.0))))
        }
        Task::Read(limit) => json!(io::stdout().write_all(&place.read(0, limit).await?.0)?),
        Task::Clear => json!(place.clear().await?),
    })
}

/// Hadoop files a token under its name node's numeric address, and the HDFS client looks for it
/// under the name in the URL.
fn under_every_name(mut credentials: Credentials, authority: &str) -> Credentials {
    let (conf, given) = (HadoopConf::of_process(), credentials.tokens.clone());
    let look_up = |name: &str| Vec::from_iter(name.to_socket_addrs().into_iter().flatten());
    let names = conf.authorities().chain([authority]).map(|it| conf.without_idle_port(it));
    for name in names.filter(|it| conf.name_nodes(it).is_empty()) {
        let name =
            if name.contains(':') { name.into() } else { format!("{name}:{NAME_NODE_PORT}") };
        let places = look_up(&name);
        let is_for_it = |it: &&Token| look_up(&it.service).iter().any(|it| places.contains(it));
        if let Some(token) = given.iter().filter_map(|entry| entry.token.as_ref()).find(is_for_it) {
            credentials = credentials.with_token(Token { service: name, ..token.clone() });
        }
    }
    credentials
}

fn explain(error: &anyhow::Error, Address { scheme, authority, .. }: &Address) -> String {
    // With no token to show, the client goes on to Kerberos, and has no ticket either.
    let lacks_token = match error.downcast_ref() {
        Some(HdfsError::GSSAPIError(..) | HdfsError::NoSASLMechanism) => true,
        Some(HdfsError::OperationFailed(why)) => why.contains("libgssapi"),
        _ => false,
    };
    match error.downcast_ref() {
        _ if lacks_token => format!(
            "{scheme}://{authority} is secured, and the job has no live delegation token for it; \
             with Spark, run kinit and name it in spark.kerberos.access.hadoopFileSystems; \
             `creel run` has no tokens, so stage its files elsewhere"
        ),
        Some(HdfsError::FatalRPCError(class, why) | HdfsError::RPCError(class, why)) => {
            let class = class.rsplit(['.', '$']).next().unwrap_or(class);
            format!("HDFS answers {class}: {}", why.lines().next().unwrap_or(""))
        }
        _ => format!("{error:#}"),
    }
}
