//! The `gateway` section: where to listen, and whom to believe about a client's address.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use serde::Deserialize;

use super::Env;
use super::schema::section;
use crate::diag::{Diagnostic, Problems};
use crate::document::{List, Node, Spanned};
use crate::event::Secret;

const DEFAULT_PORT: u16 = 18789;

/// The gateway's settings, from the config and the environment.
#[derive(Debug, Clone)]
pub struct Gateway {
    pub host: IpAddr,
    pub port: u16,
    pub admin_token: Option<Secret>,
    /// The address of the gateway that commands talk to, when that is not the local one.
    pub remote: Option<Option<String>>,
    pub remote_token: Option<Secret>,
    pub reloads: bool,
    pub trusted_proxies: Vec<IpNet>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Section {
    port: Option<u16>,
    bind: Option<Spanned<Bind>>,
    custom_bind_host: Option<Spanned<String>>,
    auth: Auth,
    reload: Reload,
    trusted_proxies: List<Spanned<String>>,
    tls: Tls,
    mode: Option<String>,
    remote: Remote,
}

#[derive(Default, Deserialize)]
struct Remote {
    url: Option<String>,
    token: Option<Node>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Bind {
    Loopback,
    Lan,
    Custom,
    Auto,
    Tailnet,
}

#[derive(Default, Deserialize)]
struct Auth {
    token: Option<Node>,
}

#[derive(Default, Deserialize)]
struct Reload {
    mode: Option<String>,
}

#[derive(Default, Deserialize)]
struct Tls {
    enabled: Option<Spanned<bool>>,
}

impl Gateway {
    pub fn read(config: &Node, env: &Env, problems: &mut Problems) -> Self {
        let written: Section = section(config, &["gateway"], problems);
        let variable = |name| env.get(name).filter(|value| !value.trim().is_empty());
        let bad_port = |_| Diagnostic::error("bad-value", "OPENCLAW_GATEWAY_PORT is not a port number");
        let env_port =
            variable("OPENCLAW_GATEWAY_PORT").and_then(|port| problems.keep(port.trim().parse().map_err(bad_port)));
        let proxy = |entry: &Spanned<String>| {
            let network = entry.trim().parse().or_else(|_| entry.trim().parse::<IpAddr>().map(IpNet::from));
            problems.keep_at(&entry.span, "bad-value", network.or(Err("this is neither an address nor a network")))
        };
        let trusted_proxies = written.trusted_proxies.iter().filter_map(proxy).collect();
        let secret = |token: &Option<Node>| env.config_secret(token.as_ref()?).ok();
        let env_token = env.get("OPENCLAW_GATEWAY_TOKEN").and_then(|token| Secret::new(&token));
        let env_url = variable("OPENCLAW_GATEWAY_URL");
        let is_remote = env_url.is_some() || written.mode.as_deref() == Some("remote");
        Self {
            remote: is_remote.then(|| env_url.or(written.remote.url.clone())),
            remote_token: env_token.clone().or(secret(&written.remote.token)),
            host: host(&written, problems).unwrap_or(Ipv4Addr::LOCALHOST.into()),
            port: env_port.or(written.port).unwrap_or(DEFAULT_PORT),
            admin_token: secret(&written.auth.token).or(env_token),
            reloads: written.reload.mode.as_deref() != Some("off"),
            trusted_proxies,
        }
    }
}

/// `None` is loopback.
fn host(written: &Section, problems: &mut Problems) -> Option<IpAddr> {
    if let Some(tls) = written.tls.enabled.as_ref().filter(|enabled| enabled.value) {
        let warning =
            Diagnostic::warning("unsupported", "the gateway does not serve TLS, so it listens on loopback only");
        problems.push(warning.at(&tls.span).help("put a reverse proxy or a tunnel in front of it"));
        return None;
    }
    let bind = written.bind.as_ref()?;
    match (bind.value, &written.custom_bind_host) {
        (Bind::Loopback | Bind::Auto, _) => None,
        (Bind::Lan, _) => Some(Ipv4Addr::UNSPECIFIED.into()),
        (Bind::Tailnet, _) => {
            let warning =
                Diagnostic::warning("unsupported", "`tailnet` is not supported, so the gateway listens on loopback");
            problems.push(warning.at(&bind.span).help("use `custom`, with the tailnet address as `customBindHost`"));
            None
        }
        (Bind::Custom, host) => {
            let address = host.as_ref().and_then(|host| host.trim().parse().ok());
            let span = host.as_ref().map_or(&bind.span, |host| &host.span);
            problems.keep_at(span, "bad-value", address.ok_or("`custom` needs an IP address in gateway.customBindHost"))
        }
    }
}
