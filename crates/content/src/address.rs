//! Tells the addresses of the public internet from all others.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// IPv4 blocks that are not routed on the internet.
const INWARD_V4: [([u8; 4], u32); 14] = [
    ([0, 0, 0, 0], 8),       // "this network", which Linux connects to loopback
    ([10, 0, 0, 0], 8),      // private
    ([100, 64, 0, 0], 10),   // carrier-grade NAT
    ([127, 0, 0, 0], 8),     // loopback
    ([169, 254, 0, 0], 16),  // link-local, where clouds serve instance metadata
    ([172, 16, 0, 0], 12),   // private
    ([192, 0, 0, 0], 24),    // protocol assignments
    ([192, 0, 2, 0], 24),    // documentation
    ([192, 88, 99, 0], 24),  // 6to4 relays
    ([192, 168, 0, 0], 16),  // private
    ([198, 18, 0, 0], 15),   // benchmarking
    ([198, 51, 100, 0], 24), // documentation
    ([203, 0, 113, 0], 24),  // documentation
    ([224, 0, 0, 0], 3),     // multicast, reserved and broadcast
];

/// Azure's host agent answers here, inside every virtual network.
const AZURE_HOST: Ipv4Addr = Ipv4Addr::new(168, 63, 129, 16);

/// Whether a webhook may lead to `address` without the policy saying `private`.
pub fn is_public(address: IpAddr) -> bool {
    match carried(address) {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let within =
        |(block, bits): &([u8; 4], u32)| (address.to_bits() ^ u32::from_be_bytes(*block)) >> (32 - bits) == 0;
    address != AZURE_HOST && !INWARD_V4.iter().any(within)
}

/// An IPv4-mapped, NAT64 or 6to4 address leads to the IPv4 address that it carries. Any other is itself.
pub(crate) fn carried(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else { return address };
    match v6.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into(),
        _ => address,
    }
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // Protocol assignments, Teredo among them; and documentation.
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => false,
        // Global unicast. Loopback, unique local, link-local and multicast all lie outside it.
        [0x2000..0x4000, ..] => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_all(public: bool, addresses: &str) {
        for address in addresses.split_whitespace() {
            assert_eq!(is_public(address.parse().unwrap()), public, "{address}");
        }
    }

    #[test]
    fn inward_blocks_end_where_public_ones_begin() {
        assert_all(
            false,
            "0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 127.255.255.255
             168.63.129.16 169.254.0.0 169.254.255.255 172.16.0.0 172.31.255.255 192.0.0.1 192.0.2.1 192.88.99.1
             192.168.0.0 192.168.255.255 198.18.0.0 198.19.255.255 198.51.100.1 203.0.113.1 224.0.0.0 255.255.255.255",
        );
        assert_all(
            true,
            "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 169.253.255.255
             169.255.0.0 172.15.255.255 172.32.0.0 192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255",
        );
    }

    #[test]
    fn only_global_unicast_ipv6_is_public() {
        assert_all(
            false,
            ":: ::1 100::1 fc00::1 fdff::1 fe80::1 fec0::1 ff02::1 2001::1 2001:1ff::1 2001:db8::1 3fff::1",
        );
        assert_all(true, "2001:200::1 2001:db9::1 2600::1 2a00::1");
    }

    #[test]
    fn an_ipv6_address_that_carries_ipv4_is_classed_by_it() {
        assert_all(false, "::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 2002:7f00:1::1 2002:c0a8:1::1");
        assert_all(true, "::ffff:11.0.0.1 64:ff9b::11.0.0.1 2002:b00:1::1");
        // These forms are obsolete or local to a site, whatever they carry.
        assert_all(false, "::11.0.0.1 ::ffff:0:11.0.0.1 64:ff9b:1::11.0.0.1");
    }
}
