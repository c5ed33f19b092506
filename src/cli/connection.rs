//! Which service to talk to, and with which token.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use clap::Args;
use url::{Host, Url};

use super::client::{Client, Target};
use super::failure::Failure;
use crate::access::{ADMIN_TOKEN_FILE, read_admin_token};
use crate::settings::Settings;

#[derive(Args)]
pub struct ConnectionFlags {
    /// Where ratelimitd runs; otherwise the local instance
    #[arg(long, global = true, env = "RATELIMITD_URL", hide_env_values = true)]
    url: Option<String>,
    /// The token to send; otherwise the local instance's admin token
    #[arg(long, global = true, env = "RATELIMITD_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

pub struct Connection<'a> {
    pub flags: ConnectionFlags,
    /// Read only when needed, so that a fault in them does not stop work on another instance.
    pub settings: &'a dyn Fn() -> anyhow::Result<Settings>,
}

impl Connection<'_> {
    pub fn client(&self) -> Result<Client, Failure> {
        Client::new(self.target()?)
    }

    fn target(&self) -> Result<Target, Failure> {
        let settings = || (self.settings)().map_err(|error| Failure::invalid(format!("{error:#}")));
        let url = match &self.flags.url {
            Some(url) => parse_url(url)?,
            None => parse_url(&reachable(settings()?.listen).to_string())?,
        };
        let token = match self.flags.token.as_deref().map(str::trim) {
            Some(token) if !token.is_empty() => Ok(token.to_owned()),
            _ if is_loopback(&url) => local_token(&settings()?),
            _ => Err("the local admin token is only ever sent to a loopback address".into()),
        };
        Ok(Target {
            is_local: self.flags.url.is_none() || is_loopback(&url),
            url,
            token,
        })
    }
}

fn local_token(settings: &Settings) -> Result<String, String> {
    match settings.admin_token() {
        Some(token) => Ok(token.to_owned()),
        None => read_admin_token(&settings.data_dir).map_err(|error| {
            format!(
                "cannot read {}: {error}",
                settings.data_dir.join(ADMIN_TOKEN_FILE).display()
            )
        }),
    }
}

/// An instance that listens on every address is reached through loopback.
fn reachable(listen: SocketAddr) -> SocketAddr {
    match listen.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, listen.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, listen.port()).into(),
        _ => listen,
    }
}

fn parse_url(text: &str) -> Result<Url, Failure> {
    let has_scheme = text.contains("://") || text.starts_with('/');
    let url = Url::parse(&format!(
        "{}{text}",
        if has_scheme { "" } else { "http://" }
    ))
    .ok();
    let is_usable = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
    };
    url.filter(is_usable).ok_or_else(|| {
        Failure::invalid(
            "--url or RATELIMITD_URL must be the service's address, such as http://127.0.0.1:8080 \
             (a request's own URL goes in --path)",
        )
    })
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(listen: &str, url: Option<&str>) -> Result<Target, Failure> {
        let settings = &|| Settings::from_flags(["--listen", listen, "--admin-token", "secret"]);
        Connection {
            flags: ConnectionFlags {
                url: url.map(Into::into),
                token: None,
            },
            settings,
        }
        .target()
    }

    #[test]
    fn the_local_token_goes_to_loopback_only() {
        for (listen, url, is_sent) in [
            ("0.0.0.0:1", None, true),
            ("[::]:1", None, true),
            ("192.0.2.1:1", None, false),
            ("127.0.0.1:1", Some("localhost:2"), true),
            ("127.0.0.1:1", Some("http://[::1]:2/"), true),
            ("127.0.0.1:1", Some("https://limits.example"), false),
            ("127.0.0.1:1", Some("http://localhost.example"), false),
            ("127.0.0.1:1", Some("http://127.0.0.1.example"), false),
        ] {
            let Target {
                token, is_local, ..
            } = target(listen, url).unwrap();
            assert_eq!(token.is_ok(), is_sent, "{listen} {url:?}");
            assert!(
                is_local || !is_sent,
                "{listen} {url:?} could go through a proxy"
            );
        }
    }

    #[test]
    fn what_is_no_address_of_a_service_is_refused() {
        for url in [
            "",
            "/orders/7",
            "redis://localhost",
            "http://localhost@limits.example",
        ] {
            assert!(target("127.0.0.1:1", Some(url)).is_err(), "{url}");
        }
    }
}
