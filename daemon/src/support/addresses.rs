//! Which network addresses the server calls for someone who is not its operator.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use reqwest::Url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

const fn v4([a, b, c, d]: [u8; 4], bits: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, d), bits)
}

const fn v6([a, b]: [u16; 2], bits: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), bits)
}

const SPECIAL_V4: [Ipv4Net; 15] = [
    v4([0, 0, 0, 0], 8),        // this host
    v4([10, 0, 0, 0], 8),       // private
    v4([100, 64, 0, 0], 10),    // carriers, and many clusters' pods
    v4([127, 0, 0, 0], 8),      // loopback
    v4([168, 63, 129, 16], 32), // Azure's services for its own machines
    v4([169, 254, 0, 0], 16),   // link-local, where clouds hand out credentials
    v4([172, 16, 0, 0], 12),    // private
    v4([192, 0, 0, 0], 24),     // protocols
    v4([192, 0, 2, 0], 24),     // documentation
    v4([192, 88, 99, 0], 24),   // 6to4 relays
    v4([192, 168, 0, 0], 16),   // private
    v4([198, 18, 0, 0], 15),    // benchmarks
    v4([198, 51, 100, 0], 24),  // documentation
    v4([203, 0, 113, 0], 24),   // documentation
    v4([224, 0, 0, 0], 3),      // multicast, reserved and broadcast
];
const GLOBAL_V6: Ipv6Net = v6([0x2000, 0], 3);
const SPECIAL_V6: [Ipv6Net; 4] = [
    v6([0x2001, 0], 23),     // protocols, such as the tunnel Teredo
    v6([0x2001, 0xdb8], 32), // documentation
    v6([0x2002, 0], 16),     // 6to4, which leads to any IPv4 address
    v6([0x3fff, 0], 20),     // documentation
];
const NAT64: Ipv6Net = v6([0x64, 0xff9b], 96);

/// The IPv4 address that an IPv6 one stands for, if it does.
fn destination(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(v6) if NAT64.contains(&v6) => Ipv4Addr::from_bits(v6.to_bits() as u32).into(),
        _ => address.to_canonical(),
    }
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => !SPECIAL_V4.iter().any(|range| range.contains(&v4)),
        IpAddr::V6(v6) => GLOBAL_V6.contains(&v6) && !SPECIAL_V6.iter().any(|range| range.contains(&v6)),
    }
}

/// The public addresses, and these ranges besides.
#[derive(Clone, Default)]
pub struct Allowed(Arc<[IpNet]>);

impl Allowed {
    fn has(&self, address: IpAddr) -> bool {
        let address = destination(address);
        is_public(address) || self.0.iter().any(|range| range.contains(&address))
    }

    /// For a URL whose host is an address, which no resolver sees. A name passes.
    pub fn check_literal(&self, url: &Url) -> Result<(), String> {
        match url.host_str().unwrap_or_default().trim_matches(['[', ']']).parse() {
            Ok(address) if !self.has(address) => Err(format!("{address} is not a public address")),
            _ => Ok(()),
        }
    }
}

/// A connection goes to exactly the addresses that were checked, whatever the name meant before.
impl Resolve for Allowed {
    fn resolve(&self, name: Name) -> Resolving {
        let allowed = self.clone();
        Box::pin(async move {
            // One answer for both, so that nobody learns which private names exist.
            let found = tokio::net::lookup_host((name.as_str(), 0)).await.into_iter().flatten();
            let usable: Vec<SocketAddr> = found.filter(|address| allowed.has(address.ip())).collect();
            if usable.is_empty() {
                return Err(format!("found no public address for {}", name.as_str()).into());
            }
            Ok(Box::new(usable.into_iter()) as Addrs)
        })
    }
}

impl FromStr for Allowed {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let parse = |range: &str| {
            let parsed = range.parse().or_else(|_| range.parse::<IpAddr>().map(IpNet::from));
            parsed.map_err(|_| format!("'{range}' is neither an address nor a range such as 10.1.0.0/16"))
        };
        list.split(',').map(str::trim).filter(|range| !range.is_empty()).map(parse).collect::<Result<_, _>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_and_the_operators_ranges_are_allowed() {
        for (ranges, addresses, expected) in [
            ("", "1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0", true),
            ("", "223.255.255.255 2600::1 2001:200::1 ::ffff:1.1.1.1 64:ff9b::1.1.1.1", true),
            ("", "0.0.0.0 0.1.2.3 127.0.0.1 127.255.0.9 10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255", false),
            ("", "192.168.1.1 169.254.0.1 100.64.0.0 100.127.255.255 168.63.129.16 192.0.0.1 198.19.0.1", false),
            ("", "192.0.2.1 198.51.100.1 203.0.113.1 192.88.99.1 224.0.0.1 240.0.0.1 255.255.255.255", false),
            ("", ":: ::1 fe80::1 fc00::1 fd00::1 fec0::1 ff02::1 2001::1 2001:db8::1 3fff::1", false),
            ("", "::ffff:127.0.0.1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1::", false),
            ("10.1.0.0/16, fd00::/8,127.0.0.2", "10.1.2.3 ::ffff:10.1.2.3 fd12::1 127.0.0.2 1.1.1.1", true),
            ("10.1.0.0/16, fd00::/8,127.0.0.2", "10.2.0.0 fc00::1 127.0.0.1", false),
            ("::/0", "::ffff:10.0.0.1 64:ff9b::10.0.0.1", false),
        ] {
            let allowed: Allowed = ranges.parse().unwrap();
            for address in addresses.split(' ') {
                assert_eq!(allowed.has(address.parse().unwrap()), expected, "{address} with '{ranges}'");
            }
        }
    }

    #[test]
    fn an_address_in_a_url_is_recognised_however_it_is_written() {
        let check = |host| Allowed::default().check_literal(&format!("http://{host}/hook").parse().unwrap());
        for host in ["127.0.0.1", "127.1:80", "2130706433", "0x7f.0.0.1", "0177.0.0.1", "a@[::1]", "[::ffff:7f00:1]"] {
            assert!(check(host).is_err(), "{host}");
        }
        for host in ["example.com", "1.1.1.1", "[2600::1]:8443"] {
            assert!(check(host).is_ok(), "{host}");
        }
    }
}
