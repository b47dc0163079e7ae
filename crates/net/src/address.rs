//! What kind of place an address is.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::LazyLock,
};

use ipnet::IpNet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Public,
    /// With words for it.
    Private(&'static str),
    /// Where a cloud hands out the machine's own credentials.
    Metadata,
}

use Class::{Metadata, Private, Public};

pub(crate) const METADATA_NAMES: [&str; 2] = ["metadata.google.internal", "metadata.goog"];

const RESERVED: Class = Private("a reserved address");
const PRIVATE: Class = Private("a private address");
const LOOPBACK: Class = Private("a loopback address");

/// The first that holds an address decides.
const RANGES: &[(Class, &str)] = &[
    (Metadata, "169.254.0.0/16 100.100.100.200/32 168.63.129.16/32 192.0.0.192/32"),
    (Metadata, "fd00:ec2::/64 fd20:ce::254/128"),
    (LOOPBACK, "127.0.0.0/8 ::1/128"),
    (PRIVATE, "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 fc00::/7 fe80::/10"),
    (Private("a carrier-grade NAT address"), "100.64.0.0/10"),
    (RESERVED, "0.0.0.0/8 192.0.0.0/24 192.88.99.0/24 198.18.0.0/15 224.0.0.0/3 2001::/23"),
    (RESERVED, "192.0.2.0/24 198.51.100.0/24 203.0.113.0/24 2001:db8::/32 3fff::/20"),
    (Private("an IPv4 address mapped into IPv6"), "::ffff:0:0/96"),
    (Public, "0.0.0.0/0 2000::/3 64:ff9b::/96"),
];

/// The IPv4 address that an IPv6 one may lead to: mapped, compatible, NAT64 or 6to4.
pub(crate) fn embedded(address: IpAddr) -> Option<IpAddr> {
    let IpAddr::V6(address) = address else { return None };
    let bits = match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, _] => return None,
        [0, 0, 0, 0, 0 | 0xffff, 0 | 0xffff, ..] | [0x64, 0xff9b, ..] => address.to_bits(),
        [0x2002, ..] => address.to_bits() >> 80,
        _ => return None,
    };
    Some(Ipv4Addr::from_bits(bits as u32).into())
}

pub(crate) fn class(address: IpAddr) -> Class {
    static TABLE: LazyLock<Vec<(Class, IpNet)>> = LazyLock::new(|| {
        let row = |(class, ranges): &(Class, &'static str)| {
            let class = *class;
            ranges.split(' ').map(move |range| (class, range.parse().expect("it is a range")))
        };
        RANGES.iter().flat_map(row).collect()
    });
    let own = || TABLE.iter().find(|(_, range)| range.contains(&address)).map(|(class, _)| *class);
    let inner = embedded(address).map(class).filter(|inner| *inner != Public);
    inner.or_else(own).unwrap_or(RESERVED)
}
