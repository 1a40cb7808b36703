//! Submitting through the REST API: its JSON becomes the request that the client protocol takes.

use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::LOCATION;
use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use creel_yarn::messages::*;
use serde::Deserialize;
use serde_json::json;
use serde_with::{DisplayFromStr, OneOrMany, PickFirst, Same, serde_as};

use super::{Answer, App, Fault, apps, bad, body, resource};
use crate::site::access::Caller;
use crate::term::Term;
use crate::yarn::client;

/// YARN takes numbers and truth values in quotes too, and its own manual writes them so.
pub type Lenient = PickFirst<(Same, DisplayFromStr)>;

pub async fn new_application(State(term): State<Term>) -> Answer {
    let issued = term.engine.call(|state, _| {
        (state.cluster.new_job_id(), state.cluster.scheduler().largest_container(None))
    });
    let (id, largest) = issued.await?;
    Ok(Json(json!({
        "application-id": term.site.id.application_name(id),
        "maximum-resource-capability": resource(&largest.unwrap_or_default()),
    })))
}

#[serde_as]
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Submission {
    application_id: String,
    application_name: Option<String>,
    application_type: Option<String>,
    application_tags: Tags,
    queue: Option<String>,
    #[serde_as(as = "Option<Lenient>")]
    priority: Option<i32>,
    #[serde_as(as = "Option<Lenient>")]
    #[serde(rename = "unmanaged-AM")]
    unmanaged: Option<bool>,
    #[serde_as(as = "Option<Lenient>")]
    max_app_attempts: Option<i32>,
    #[serde_as(as = "Option<Lenient>")]
    cancel_tokens_when_complete: Option<bool>,
    #[serde_as(as = "Option<Lenient>")]
    attempt_failures_validity_interval: Option<i64>,
    #[serde_as(as = "Option<Lenient>")]
    keep_containers_across_application_attempts: Option<bool>,
    app_node_label_expression: Option<String>,
    am_container_node_label_expression: Option<String>,
    resource: Option<Size>,
    am_container_spec: Launch,
}

#[serde_as]
#[derive(Default, Deserialize)]
#[serde(default)]
struct Tags {
    #[serde_as(as = "OneOrMany<_>")]
    tag: Vec<String>,
}

#[serde_as]
#[derive(Deserialize)]
struct Size {
    #[serde_as(as = "Lenient")]
    memory: i64,
    #[serde_as(as = "Option<Lenient>")]
    #[serde(rename = "vCores")]
    cores: Option<i32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Launch {
    commands: Commands,
    environment: Entries<String>,
    local_resources: Entries<File>,
    application_acls: Entries<String>,
    credentials: Option<Secrets>,
}

/// Each value is in base64.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Secrets {
    tokens: Option<Entries<String>>,
    secrets: Option<Entries<String>>,
}

#[serde_as]
#[derive(Default, Deserialize)]
#[serde(default)]
struct Commands {
    #[serde_as(as = "OneOrMany<_>")]
    command: Vec<String>,
}

#[serde_as]
#[derive(Default, Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
struct Entries<T> {
    #[serde_as(as = "OneOrMany<_>")]
    #[serde(default)]
    entry: Vec<Entry<T>>,
}

#[derive(Deserialize)]
struct Entry<T> {
    key: String,
    value: T,
}

#[serde_as]
#[derive(Default, Deserialize)]
struct File {
    resource: String,
    r#type: String,
    visibility: String,
    #[serde_as(as = "Lenient")]
    size: i64,
    #[serde_as(as = "Lenient")]
    timestamp: i64,
    pattern: Option<String>,
}

pub async fn submit(
    State(term): State<Term>,
    Extension(caller): Extension<Caller>,
    bytes: Bytes,
) -> Result<impl IntoResponse, Fault> {
    let job: Submission = body(&bytes)?;
    let id = App::named(&term, &job.application_id)?;
    let size = |size: Size| Resource {
        memory_mb: Some(size.memory),
        cores: size.cores.or(Some(1)),
        named: Vec::new(),
    };
    let more = more::ApplicationSubmissionContext {
        master: Some(more::ContainerLaunchContext { acls: job.am_container_spec.acls()? }),
        keep_containers: job.keep_containers_across_application_attempts,
        attempt_window_ms: job.attempt_failures_validity_interval,
        timeouts: Vec::new(),
        cancel_tokens: job.cancel_tokens_when_complete,
    };
    let master =
        ResourceRequest { label: job.am_container_node_label_expression, ..Default::default() };
    let context = ApplicationSubmissionContext {
        application: Some(term.site.id.application(id)),
        name: job.application_name,
        queue: job.queue,
        priority: Some(Priority { priority: job.priority }),
        master: Some(job.am_container_spec.into_context()?),
        unmanaged: job.unmanaged,
        max_attempts: job.max_app_attempts,
        master_size: job.resource.map(size),
        application_type: job.application_type,
        tags: job.application_tags.tag.iter().map(|tag| tag.to_lowercase()).collect(),
        label: job.app_node_label_expression,
        master_requests: vec![master],
    };
    client::submit(&term, &caller, context, more).await?;
    Ok((StatusCode::ACCEPTED, [(LOCATION, apps::url_of(&term, id))]))
}

impl Launch {
    fn acls(&self) -> Result<Vec<more::ApplicationAclMap>, Fault> {
        let acl = |Entry { key, value }: &Entry<String>| {
            let access = more::ApplicationAccessType::from_str_name(&format!("APPACCESS_{key}"))
                .ok_or_else(|| bad("the keys of `application-acls` are VIEW_APP and MODIFY_APP"))?;
            Ok(more::ApplicationAclMap { access: Some(access.into()), list: Some(value.clone()) })
        };
        self.application_acls.entry.iter().map(acl).collect()
    }

    fn into_context(self) -> Result<ContainerLaunchContext, Fault> {
        let variable =
            |Entry { key, value }| StringStringMap { key: Some(key), value: Some(value) };
        let file = |Entry { key, value }| {
            Ok(StringLocalResourceMap { key: Some(key), value: Some(File::into_resource(value)?) })
        };
        Ok(ContainerLaunchContext {
            local_resources: self
                .local_resources
                .entry
                .into_iter()
                .map(file)
                .collect::<Result<_, Fault>>()?,
            environment: self.environment.entry.into_iter().map(variable).collect(),
            command: self.commands.command,
            tokens: self.credentials.map(Secrets::into_file).transpose()?,
            ..Default::default()
        })
    }
}

impl Secrets {
    fn into_file(self) -> Result<Vec<u8>, Fault> {
        let unclear =
            |key: &str| bad(format!("`{key}` in `credentials` is not as Hadoop encodes it"));
        let decode = |Entry { key, value }: Entry<String>| {
            // Hadoop reads either alphabet, with or without padding.
            let text = value.trim().trim_end_matches('=').replace('+', "-").replace('/', "_");
            let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).map_err(|_| unclear(&key))?;
            Ok::<_, Fault>((key, bytes))
        };
        let mut all = Credentials::default();
        for entry in self.tokens.into_iter().flat_map(|it| it.entry) {
            let (alias, bytes) = decode(entry)?;
            let token = Token::read_writable(&mut &bytes[..]).ok_or_else(|| unclear(&alias))?;
            all.tokens.push(CredentialsKv { alias, token: Some(token), secret: None });
        }
        for entry in self.secrets.into_iter().flat_map(|it| it.entry) {
            let (alias, bytes) = decode(entry)?;
            all.secrets.push(CredentialsKv { alias, token: None, secret: Some(bytes) });
        }
        Ok(all.to_file())
    }
}

impl File {
    fn into_resource(self) -> Result<LocalResource, Fault> {
        let unclear =
            |what: &str| bad(format!("the local resource {} has a bad `{what}`", self.resource));
        let (scheme, rest) = self.resource.split_once(':').ok_or_else(|| unclear("resource"))?;
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", rest),
        };
        let user_info = authority.split_once('@').map(|(user, _)| user.into());
        let authority = authority.parse::<Uri>().unwrap_or_default();
        let url = Url {
            scheme: Some(scheme.into()),
            host: authority.host().map(Into::into),
            port: Some(authority.port_u16().map_or(-1, Into::into)),
            file: Some(percent_encoding::percent_decode_str(path).decode_utf8_lossy().into()),
            user_info,
        };
        let kind = LocalResourceType::from_str_name(&self.r#type).ok_or_else(|| unclear("type"))?;
        let visibility = LocalResourceVisibility::from_str_name(&self.visibility)
            .ok_or_else(|| unclear("visibility"))?;
        Ok(LocalResource {
            url: Some(url),
            size: Some(self.size),
            modified_ms: Some(self.timestamp),
            kind: Some(kind.into()),
            visibility: Some(visibility.into()),
            pattern: self.pattern,
        })
    }
}
