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
struct Written {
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
        let written: Written = section(config, &["gateway"], problems);
        let from_variable = env.get("OPENCLAW_GATEWAY_PORT").filter(|port| !port.trim().is_empty()).and_then(|port| {
            problems.keep(
                port.trim()
                    .parse()
                    .map_err(|_| Diagnostic::error("bad-value", "OPENCLAW_GATEWAY_PORT is not a port number")),
            )
        });
        let proxy = |entry: &Spanned<String>| {
            let network = entry.trim().parse().or_else(|_| entry.trim().parse::<IpAddr>().map(IpNet::from));
            problems.keep(network.map_err(|_| {
                Diagnostic::error("bad-value", "this is neither an address nor a network").at(&entry.span)
            }))
        };
        let trusted_proxies = written.trusted_proxies.iter().filter_map(proxy).collect();
        let token = written.auth.token.as_ref().and_then(|token| env.config_secret(token).ok());
        let from_variables = env.get("OPENCLAW_GATEWAY_URL").filter(|url| !url.trim().is_empty());
        let remote_token = written.remote.token.as_ref().and_then(|token| env.config_secret(token).ok());
        let remote_token = env.get("OPENCLAW_GATEWAY_TOKEN").and_then(|token| Secret::new(&token)).or(remote_token);
        let is_remote = from_variables.is_some() || written.mode.as_deref() == Some("remote");
        Self {
            remote: is_remote.then(|| from_variables.or(written.remote.url.clone())),
            remote_token,
            host: host(&written, problems).unwrap_or(Ipv4Addr::LOCALHOST.into()),
            port: from_variable.or(written.port).unwrap_or(DEFAULT_PORT),
            admin_token: token.or_else(|| Secret::new(&env.get("OPENCLAW_GATEWAY_TOKEN")?)),
            reloads: written.reload.mode.as_deref() != Some("off"),
            trusted_proxies,
        }
    }
}

/// `None` is loopback.
fn host(written: &Written, problems: &mut Problems) -> Option<IpAddr> {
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
            problems.keep(host.as_ref().and_then(|host| host.trim().parse().ok()).ok_or_else(|| {
                Diagnostic::error("bad-value", "`custom` needs an IP address in gateway.customBindHost")
                    .at(host.as_ref().map_or(&bind.span, |host| &host.span))
            }))
        }
    }
}
