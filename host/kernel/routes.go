package kernel

import (
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Addresses lists the IP addresses of our network namespace.
func (Linux) Addresses() ([]Address, error) {
	request := nl.NewNetlinkRequest(unix.RTM_GETADDR, unix.NLM_F_DUMP)
	request.AddData(nl.NewIfAddrmsg(unix.AF_UNSPEC))
	bodies, err := ask(unix.NETLINK_ROUTE, request)
	if err != nil {
		return nil, fmt.Errorf("list addresses: %w", err)
	}
	var addresses []Address
	for _, body := range bodies {
		var ip netip.Addr
		for kind, value := range attributes(from(body, unix.SizeofIfAddrmsg)) {
			// Where both are given, IFA_ADDRESS is the peer's.
			if kind == unix.IFA_LOCAL || kind == unix.IFA_ADDRESS && !ip.IsValid() {
				ip, _ = netip.AddrFromSlice(value)
			}
		}
		if ip.IsValid() {
			addresses = append(addresses, Address{Link: int(u32(body, 4)), Prefix: netip.PrefixFrom(ip, int(u8(body, 1)))})
		}
	}
	return addresses, nil
}

// Routes lists the unicast IP routes of our network namespace.
func (Linux) Routes() ([]Route, error) {
	request := nl.NewNetlinkRequest(unix.RTM_GETROUTE, unix.NLM_F_DUMP)
	request.AddData(&nl.RtMsg{})
	bodies, err := ask(unix.NETLINK_ROUTE, request)
	if err != nil {
		return nil, fmt.Errorf("list routes: %w", err)
	}
	var routes []Route
	for _, body := range bodies {
		routes = append(routes, parseRoute(body)...)
	}
	return routes, nil
}

func parseRoute(body []byte) []Route {
	family, bits, kind, flags := u8(body, 0), int(u8(body, 1)), u8(body, 7), u32(body, 8)
	if family != unix.AF_INET && family != unix.AF_INET6 || kind != unix.RTN_UNICAST || flags&unix.RTM_F_CLONED != 0 {
		return nil
	}
	destination := netip.IPv4Unspecified()
	if family == unix.AF_INET6 {
		destination = netip.IPv6Unspecified()
	}
	var routes []Route
	for kind, value := range attributes(from(body, unix.SizeofRtMsg)) {
		switch kind {
		case unix.RTA_DST:
			destination, _ = netip.AddrFromSlice(value)
		case unix.RTA_OIF:
			routes = append(routes, Route{Link: int(u32(value, 0))})
		case unix.RTA_MULTIPATH:
			for hop := value; u16(hop, 0) >= unix.SizeofRtNexthop; hop = from(hop, align(int(u16(hop, 0)))) {
				routes = append(routes, Route{Link: int(u32(hop, 4))})
			}
		}
	}
	for i := range routes {
		routes[i].Destination = netip.PrefixFrom(destination, bits)
	}
	return routes
}
