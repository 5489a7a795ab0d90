//! The URLs under which the listeners are reached.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use pinnace_crds::names;

#[derive(Clone, Debug, PartialEq)]
pub struct PublicUrl {
    pub text: String,
    /// As a certificate names it.
    pub host: String,
}

pub fn parse_host(text: &str) -> Result<String, String> {
    let host = text.trim_matches(['[', ']']).to_lowercase();
    let is_valid = host.parse::<IpAddr>().is_ok() || names::is_subdomain(host.trim_start_matches("*."));
    if is_valid { Ok(host) } else { Err(format!("{text:?} is neither a host name nor an IP address")) }
}

impl std::str::FromStr for PublicUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = text
            .parse::<http::Uri>()
            .ok()
            .filter(|url| url.scheme_str() == Some("https") && url.query().is_none());
        let host =
            url.as_ref().and_then(http::Uri::host).ok_or("write it like https://fleet.example.com:8443")?;
        Ok(Self { text: text.trim_end_matches('/').into(), host: parse_host(host)? })
    }
}

impl PublicUrl {
    fn at(ip: IpAddr, port: u16) -> Self {
        Self { text: format!("https://{}", SocketAddr::new(ip, port)), host: ip.to_string() }
    }

    /// For a client on this machine.
    pub fn local(listener: SocketAddr) -> Self {
        // `[::]` takes IPv4 too, and a host or a pod may have no `::1`.
        let ip = if listener.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { listener.ip() };
        Self::at(ip, listener.port())
    }

    /// For a client elsewhere. The interfaces are read, and nothing is sent.
    pub fn of_listener(listener: SocketAddr) -> Self {
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
        let usable =
            interfaces.iter().filter(|interface| !interface.is_loopback() && !interface.is_link_local());
        let routes = std::fs::read_to_string("/proc/net/route").unwrap_or_default();
        match primary(usable.map(|interface| (interface.name.as_str(), interface.ip())), &routes, listener) {
            Some(ip) if listener.ip().is_unspecified() => Self::at(ip, listener.port()),
            _ => Self::local(listener),
        }
    }
}

/// The address on the default route's interface, or failing that the first; IPv4 before IPv6.
fn primary<'a>(
    addresses: impl Iterator<Item = (&'a str, IpAddr)>,
    routes: &str,
    listener: SocketAddr,
) -> Option<IpAddr> {
    let is_default =
        |name: &str| routes.lines().any(|route| route.split_whitespace().take(2).eq([name, "00000000"]));
    let reachable = addresses.filter(|(_, ip)| ip.is_ipv4() || listener.is_ipv6());
    reachable.min_by_key(|(name, ip)| (!is_default(name), ip.is_ipv6())).map(|(_, ip)| ip)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_routes_interface_beats_a_container_bridge() {
        let addresses = || {
            [("cni0", "192.0.2.1"), ("eth0", "2001:db8::1"), ("eth0", "198.51.100.7")]
                .into_iter()
                .map(|(name, ip)| (name, ip.parse().unwrap()))
        };
        let listener = "0.0.0.0:8443".parse().unwrap();
        let routes = "Iface\tDestination\ncni0\t000200C0\neth0\t00000000\n";
        assert_eq!(primary(addresses(), routes, listener), "198.51.100.7".parse().ok());
        assert_eq!(primary(addresses(), "", listener), "192.0.2.1".parse().ok());
    }

    #[test]
    fn a_url_must_be_https() {
        assert_eq!(
            "https://[::1]:8443/".parse(),
            Ok(PublicUrl { text: "https://[::1]:8443".into(), host: "::1".into() })
        );
        assert!(["http://a", "a:8443", "https://"].iter().all(|text| text.parse::<PublicUrl>().is_err()));
    }
}
