//! `yarn-site.xml`: what becomes of each setting when Creel takes over.

use std::path::Path;

use creel_types::Span;
use serde::Serialize;

use crate::properties::Properties;
use crate::{Error, Result, hadoop, text_of, xml};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct SiteReport {
    /// Without their values, which may be passwords.
    pub settings: Vec<SiteSetting>,
    /// The arguments that carry the honoured settings over to `creel manager`.
    pub manager_flags: Vec<String>,
    pub agent_flags: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct SiteSetting {
    pub key: String,
    pub status: Status,
    pub note: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Unsupported,
    Honoured,
    NotNeeded,
}

#[derive(Clone, Copy)]
enum Fate {
    Manager(&'static str, Form),
    Agent(&'static str, Form),
    /// The manager's flag, and the agent's.
    Both(&'static str, &'static str),
    /// Chooses between `simple` and `kerberos`.
    Kerberos,
    Honoured(&'static str),
    NotNeeded(&'static str),
    Unsupported(&'static str),
    /// Unsupported, unless it has one of these values, which ask for nothing that Creel lacks.
    Unless(&'static [&'static str], &'static str),
}

/// How a value becomes a flag's.
#[derive(Clone, Copy)]
enum Form {
    Same,
    /// On one line.
    Words,
    /// An access list that names users alone.
    Users,
    Folders,
    Port,
    Count,
    Mebibytes,
    Milliseconds,
}

use Fate::*;

const OFF: &[&str] = &["false"];
const KERBEROS: &str = "by `creel manager --keytab`, which takes tokens too";
const ONE_KEYTAB: &str = "the manager has one keytab; add the HTTP principal's keys to it";
const TIMELINE: &str =
    "Creel has no timeline service; `creel jobs` and Spark's history server keep the past";
const STORE: &str = "the manager always stores its state, and containers outlive its restart";
const ENFORCED: &str = "agents limit real memory through cgroups, and never virtual size";
const LOGS: &str = "`creel logs` reads logs from their nodes, or from --log-archive, for as long as the job is listed";
const AGGREGATION: &str = "yarn.log-aggregation-enable";
const ARCHIVE: &str = "yarn.nodemanager.remote-app-log-dir";
const STOCK_ONLY: &str = "only stock NodeManagers have this; they go on reading it";
const CLIENTS: &str = "clients read it, as before";
const TLS: &str = "off loopback the manager serves HTTPS, with its own authority or --tls-cert; --no-tls turns that off";

/// The first entry with a matching pattern decides. Patterns leave out `yarn.`; `RM` and `NM`
/// stand for `resourcemanager` and `nodemanager`, and a `*` at either end for any text.
#[rustfmt::skip]
const FATES: &[(&str, Fate)] = &[
    ("hadoop.security.authentication hadoop.http.authentication.type", Kerberos),
    ("hadoop.rpc.protection", Both("--rpc-protection", "--rpc-protection")),
    ("hadoop.security.auth_to_local", Manager("--auth-to-local", Form::Words)),
    ("hadoop.security.auth_to_local.mechanism", Unless(&["hadoop"], "a principal that no rule maps to a plain name is always refused")),
    ("hadoop.security.saslproperties.resolver.class", Unsupported("--rpc-protection is the same for every caller")),
    ("RM.keytab", Manager("--keytab", Form::Same)),
    ("RM.principal", Manager("--principal", Form::Same)),
    ("RM.principal.pattern", Honoured(CLIENTS)),
    ("NM.keytab", Agent("--keytab", Form::Same)),
    ("NM.principal", Both("--node-principal", "--principal")),
    ("RM.webapp.spnego-* hadoop.http.authentication.kerberos.*", Honoured(ONE_KEYTAB)),
    ("NM.webapp.spnego-*", NotNeeded("an agent sends browsers on to the manager")),
    ("cluster.max-application-priority", Honoured("copy it into capacity-scheduler.xml, or set max_priority in Creel's TOML")),
    ("*timeline-service.enabled *system-metrics-publisher.enabled", Unless(OFF, TIMELINE)),
    ("timeline-service.* *metrics-publisher* *timeline_collector*", NotNeeded("it only tunes the timeline service")),
    ("*keytab* *principal*", Unsupported("Creel has no such service")),
    ("hadoop.proxyuser.* RM.proxyuser.*", Honoured("pass this file to `creel manager --proxy-users`")),
    ("*proxyuser* *proxy-user* *impersonation*", Unless(OFF, "only the rules of `creel manager --proxy-users` let one user act for another")),
    ("RM.delegation.token.renew-interval", Manager("--token-renewal", Form::Milliseconds)),
    ("RM.delegation.token.max-lifetime", Manager("--token-lifetime", Form::Milliseconds)),
    ("federation.* router.* NM.amrmproxy.*", Unless(OFF, "Creel has no federation")),
    ("http.policy", Honoured(TLS)),
    ("*.https.address*", NotNeeded("HTTP and HTTPS share one port; name it with --port")),
    ("RM.hostname", Manager("--host", Form::Same)),
    ("RM.bind-host", Manager("--bind", Form::Same)),
    ("RM.address", Manager("--rpc-port", Form::Port)),
    ("RM.scheduler.address RM.resource-tracker.address", Manager("--also-rpc-port", Form::Port)),
    ("RM.webapp.address", Manager("--port", Form::Port)),
    ("RM.max-completed-applications", Manager("--history-jobs", Form::Count)),
    ("nm.liveness-monitor.expiry-interval-ms", Manager("--node-timeout", Form::Milliseconds)),
    ("scheduler.fair.allocation.file", Manager("--queues", Form::Same)),
    ("NM.hostname", Agent("--host", Form::Same)),
    ("NM.bind-host", Agent("--bind", Form::Same)),
    ("NM.address", Agent("--rpc-port", Form::Port)),
    ("NM.webapp.address", Agent("--port", Form::Port)),
    ("NM.resource.memory-mb", Agent("--memory", Form::Mebibytes)),
    ("NM.resource.cpu-vcores", Agent("--cores", Form::Count)),
    ("NM.node-labels.provider.configured-node-partition", Agent("--label", Form::Same)),
    ("RM.scheduler.class", Honoured("pass that scheduler's file to --queues")),
    ("RM.scheduler.monitor.enable", Honoured("copy it into capacity-scheduler.xml")),
    ("scheduler.fair.preemption", Honoured("a preemption timeout in the queue file turns preemption on")),
    ("RM.ha.* RM.hostname.* RM.address.* RM.scheduler.address.* RM.webapp.address.* RM.resource-tracker.address.*",
        Honoured("clients and stock nodes read it, as before; run a manager at each address")),
    ("application.classpath client.* RM.connect.* app.mapreduce.* mapreduce.*", Honoured(CLIENTS)),
    ("NM.aux-services", Unless(&["mapreduce_shuffle", "spark_shuffle", "spark2_shuffle", "spark3_shuffle"],
        "agents serve only MapReduce's and Spark's shuffle; keep stock NodeManagers for the rest")),
    ("NM.aux-services.mapreduce* NM.aux-services.spark*", NotNeeded("the shuffle service is built in")),
    ("spark.shuffle.service.port", Agent("--spark-shuffle-port", Form::Port)),
    ("NM.local-dirs", Agent("--scratch", Form::Folders)),
    ("NM.localizer.cache.target-size-mb", Agent("--cache-size", Form::Mebibytes)),
    ("NM.aux-services.* NM.runtime.* NM.health-checker.* NM.admin-env NM.env-whitelist spark.shuffle.*", Unsupported(STOCK_ONLY)),
    ("NM.resource-plugins", Unless(&["yarn.io/gpu"], "agents find GPUs; count other devices with --resource")),
    ("NM.resource-plugins.gpu.*", NotNeeded("agents find GPUs")),
    ("resource-types* NM.resource-type.*", Honoured("count each on its nodes with `creel agent --resource`")),
    ("NM.log-dirs", Honoured("an agent keeps logs in one folder; name it with --dir")),
    ("*log-aggregation* log.server.* NM.remote-app-log-dir* NM.log.* NM.delete.*", NotNeeded(LOGS)),
    ("*recovery* *store* RM.zk-* hadoop.zk.* RM.cluster-id", NotNeeded(STORE)),
    ("NM.vmem* NM.pmem* NM.resource.* NM.container-monitor.* *container-executor*", NotNeeded(ENFORCED)),
    ("acl.enable admin.acl hadoop.security.authorization", NotNeeded("access is always checked; `creel token create` makes administrators")),
    ("RM.nodes.*", NotNeeded("agents join by token and stock nodes by --stock-nodes; use `creel nodes drain`")),
    ("node-labels.*", NotNeeded("labels are always on; set them with `creel agent --label`")),
    ("scheduler.minimum-allocation* scheduler.increment-allocation*", NotNeeded("a container gets the size it asks for")),
    ("scheduler.maximum-allocation*", NotNeeded("the largest node is the limit; a queue may set a lower one")),
    ("RM.am.max-attempts", NotNeeded("the manager tries a master as often as its job asks, and otherwise up to 4 times unless it fails by itself")),
    ("RM.admin.address*", NotNeeded("`creel queues reload` and `creel nodes` replace `yarn rmadmin`")),
    ("RM.reservation-system.* RM.opportunistic* RM.placement-constraints.* hadoop.registry.* webapp.api-service.* sharedcache.*",
        Unless(&["false", "disabled"], "Creel lacks this feature")),
    ("*thread-count *heartbeat* NM.localizer.* NM.disk-health-checker.* NM.container-metrics.* webapp.ui2.* minicluster.* hadoop.tmp.dir",
        NotNeeded("it tunes Hadoop's own daemons")),
];

pub fn check_site_path(path: &Path) -> Result<SiteReport> {
    check_site(&text_of(path)?).map_err(|error| error.in_file(path))
}

/// What is unsupported comes first.
pub fn check_site(text: &str) -> Result<SiteReport> {
    let top = xml::parse(text)?;
    if top.name != "configuration" {
        return Err(Error::at(
            format!("<{}>", top.name),
            "yarn-site.xml starts with <configuration>",
        ));
    }
    let properties = Properties::of(&top)?;
    let mut report = SiteReport::default();
    for key in properties.keys_under("") {
        let value = properties.peek(key).unwrap_or_default();
        let fate = archive_fate(&properties, key).or_else(|| admin_fate(&properties, key));
        let fate = fate.unwrap_or_else(|| fate_of(key));
        // In an access list, a space at the start means that groups follow.
        let value =
            if let Manager(_, Form::Users) = fate { value.trim_end() } else { value.trim() };
        let (status, note) = report.judge(fate, value).map_err(|why| Error::at(key, why))?;
        report.settings.push(SiteSetting { key: key.into(), status, note });
    }
    report.settings.sort_by_key(|setting| setting.status);
    Ok(report)
}

/// The folder counts only while aggregation is on, and only core-site.xml says where a bare path is.
fn archive_fate(properties: &Properties, key: &str) -> Option<Fate> {
    let is_on = properties.flag(AGGREGATION) == Some(true) && [AGGREGATION, ARCHIVE].contains(&key);
    is_on.then(|| match properties.peek(ARCHIVE).is_some_and(|folder| folder.contains("://")) {
        true if key == ARCHIVE => Manager("--log-archive", Form::Same),
        true => Honoured("by `creel manager --log-archive`"),
        false => Honoured("give `creel manager --log-archive` the folder's whole URL, such as hdfs://namenode:8020/app-logs"),
    })
}

/// Without Kerberos, a user's name proves nothing.
fn admin_fate(properties: &Properties, key: &str) -> Option<Fate> {
    let has_keytab = properties.peek("yarn.resourcemanager.keytab").is_some();
    (has_keytab && key == "yarn.admin.acl").then_some(Manager("--admin", Form::Users))
}

fn fate_of(key: &str) -> Fate {
    let key = key.strip_prefix("yarn.").unwrap_or(key);
    let key = key.replacen("resourcemanager.", "RM.", 1).replacen("nodemanager.", "NM.", 1);
    let matches = |pattern: &str| match (pattern.starts_with('*'), pattern.ends_with('*')) {
        (true, true) => key.contains(pattern.trim_matches('*')),
        (true, false) => key.ends_with(&pattern[1..]),
        (false, true) => key.starts_with(pattern.trim_end_matches('*')),
        (false, false) => key == pattern,
    };
    let entry = FATES.iter().find(|(patterns, _)| patterns.split(' ').any(matches));
    entry.map_or(Unsupported("Creel has no such setting"), |&(_, fate)| fate)
}

impl SiteReport {
    fn judge(&mut self, fate: Fate, value: &str) -> hadoop::Parsed<(Status, String)> {
        let (flags, command, flag, form) = match fate {
            _ if value.is_empty() => return Ok((Status::NotNeeded, "it has no value".into())),
            Manager(_, Form::Users) if value == "*" || value.contains(char::is_whitespace) => {
                let note = "`creel manager --admin` takes users, and neither groups nor everyone";
                return Ok((Status::Unsupported, note.into()));
            }
            Manager(flag, form) => (&mut self.manager_flags, "manager", flag, form),
            Agent(flag, form) => (&mut self.agent_flags, "agent", flag, form),
            Both(manager, agent) => {
                let (_, first) = self.judge(Manager(manager, Form::Same), value)?;
                let (status, second) = self.judge(Agent(agent, Form::Same), value)?;
                return Ok((status, format!("{first}, and {second}")));
            }
            Kerberos if value.eq_ignore_ascii_case("kerberos") => {
                return Ok((Status::Honoured, KERBEROS.into()));
            }
            Kerberos => {
                return self.judge(Unless(&["simple"], "Creel has tokens and Kerberos"), value);
            }
            Honoured(note) => return Ok((Status::Honoured, note.into())),
            NotNeeded(note) => return Ok((Status::NotNeeded, note.into())),
            Unless(harmless, _)
                if hadoop::list(&value.to_ascii_lowercase()).all(|it| harmless.contains(&it)) =>
            {
                return Ok((Status::NotNeeded, "Creel works this way already".into()));
            }
            Unsupported(note) | Unless(_, note) => return Ok((Status::Unsupported, note.into())),
        };
        let value =
            if let Form::Port = form { value.rsplit(':').next().unwrap_or(value) } else { value };
        if value.contains("${") {
            let note = format!(
                "its value comes from outside the file; pass it to `creel {command} {flag}`"
            );
            return Ok((Status::Honoured, note));
        }
        let Some(value) = form.convert(value)? else {
            return Ok((Status::NotNeeded, "it asks for the default".into()));
        };
        flags.extend([flag.into(), value]);
        Ok((Status::Honoured, format!("by `creel {command} {flag}`")))
    }
}

impl Form {
    /// Hadoop reads a negative number as "work it out", and an address without a port as the usual.
    fn convert(self, value: &str) -> hadoop::Parsed<Option<String>> {
        let number = || Ok::<_, String>(u64::try_from(hadoop::integer(value)?).ok());
        Ok(match self {
            Self::Same | Self::Users => Some(value.into()),
            Self::Words => Some(Vec::from_iter(value.lines().map(str::trim)).join(" ")),
            Self::Folders => {
                let folders = hadoop::list(value).map(|it| it.trim_start_matches("file://"));
                Some(Vec::from_iter(folders).join(","))
            }
            Self::Port => value.parse::<u16>().ok().map(|port| port.to_string()),
            Self::Count => number()?.map(|count| count.to_string()),
            Self::Mebibytes => number()?.map(|mib| creel_types::Mebibytes(mib).as_setting()),
            Self::Milliseconds => number()?.map(|ms| format!("{}s", Span(ms).as_seconds().ceil())),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(settings: &[(&str, &str)]) -> Result<SiteReport> {
        let property =
            |(name, value): &(&str, &str)| format!("<property name='{name}' value='{value}'/>");
        check_site(&format!(
            "<configuration>{}</configuration>",
            settings.iter().map(property).collect::<String>()
        ))
    }

    #[test]
    fn honoured_settings_become_flags() {
        let report = check(&[
            ("yarn.resourcemanager.hostname", "rm"),
            ("yarn.resourcemanager.scheduler.address", "${yarn.resourcemanager.hostname}:8030"),
            ("yarn.nodemanager.resource.memory-mb", " 8192 "),
            ("yarn.nodemanager.resource.cpu-vcores", "-1"),
            ("yarn.nodemanager.local-dirs", "file:///a, /b"),
        ])
        .unwrap();
        assert_eq!(report.manager_flags, ["--host", "rm", "--also-rpc-port", "8030"]);
        assert_eq!(report.agent_flags, ["--scratch", "/a,/b", "--memory", "8g"]);
        let error = check(&[("yarn.nodemanager.resource.memory-mb", "8,192")]).unwrap_err();
        assert!(error.to_string().starts_with("yarn.nodemanager.resource.memory-mb: `8,192`"));
    }

    #[test]
    fn security_settings_become_flags() {
        let report = check(&[
            ("hadoop.rpc.protection", "privacy"),
            ("yarn.admin.acl", "ada,yarn"),
            ("yarn.nodemanager.principal", "nm/_HOST@R"),
            ("yarn.resourcemanager.keytab", "/rm.keytab"),
        ])
        .unwrap();
        assert_eq!(
            report.manager_flags.join(" "),
            "--rpc-protection privacy --admin ada,yarn --node-principal nm/_HOST@R --keytab /rm.keytab"
        );
        assert_eq!(report.agent_flags.join(" "), "--rpc-protection privacy --principal nm/_HOST@R");
    }

    #[test]
    fn aggregated_logs_become_the_archive() {
        let flags =
            |on, folder| check(&[(AGGREGATION, on), (ARCHIVE, folder)]).unwrap().manager_flags;
        assert_eq!(flags("TRUE", "hdfs://nn:8020/logs"), ["--log-archive", "hdfs://nn:8020/logs"]);
        assert!(
            flags("false", "hdfs://nn:8020/logs").is_empty() && flags("true", "/logs").is_empty()
        );
        assert_eq!(check(&[(AGGREGATION, "true")]).unwrap().settings[0].status, Status::Honoured);
    }

    #[test]
    fn a_missing_feature_matters_only_when_it_is_on() {
        for (key, value, status) in [
            ("hadoop.security.authentication", "kerberos", Status::Honoured),
            ("hadoop.http.authentication.type", "org.example.Ldap", Status::Unsupported),
            ("hadoop.security.authentication", "SIMPLE", Status::NotNeeded),
            ("yarn.federation.enabled", "true", Status::Unsupported),
            ("yarn.timeline-service.enabled", "False", Status::NotNeeded),
            ("yarn.nodemanager.aux-services", "mapreduce_shuffle", Status::NotNeeded),
            ("yarn.nodemanager.aux-services", "spark_shuffle, tez_shuffle", Status::Unsupported),
            ("yarn.invented", "1", Status::Unsupported),
        ] {
            assert_eq!(check(&[(key, value)]).unwrap().settings[0].status, status, "{key}={value}");
        }
    }
}
