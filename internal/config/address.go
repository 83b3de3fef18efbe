package config

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// MaxPort is the highest TCP or UDP port number.
const MaxPort = 65535

var (
	namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)
	// hostPattern requires a letter in the last label, so that a mistyped IP address is not accepted as a host
	// name.
	hostPattern = regexp.MustCompile(`^([\w-]{1,63}\.)*[\w-]*[A-Za-z][\w-]*$`)
)

// ValidateName validates the name of a node, token or cluster; field identifies it in the error. Names are used as
// file names, so they cannot contain dots or slashes.
func ValidateName(field, name string) error {
	if name == "" {
		return fmt.Errorf("%s is not set", field)
	}
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%s %q must be 1 to 63 letters, digits, - or _, and start with a letter or digit",
			field, name)
	}
	return nil
}

// Address is a validated HOST:PORT. An empty Host means every interface.
type Address struct {
	Host string
	Port int
}

func parseBindAddress(field, text string) (Address, error) {
	if text == "" {
		return Address{}, fmt.Errorf("%s is not set", field)
	}
	host, portText, err := net.SplitHostPort(text)
	if err != nil {
		return Address{}, fmt.Errorf(
			"%s %q must be HOST:PORT, such as 10.0.0.1:7410, db1.internal:7410 or [fd00::1]:7410", field, text)
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return Address{}, fmt.Errorf("%s %q needs a port from 1 to %d", field, text, MaxPort)
	}
	if ip, err := netip.ParseAddr(host); err == nil && ip.Zone() == "" {
		host = ip.Unmap().String()
	} else if host != "" && (len(host) > 253 || !hostPattern.MatchString(host)) {
		return Address{}, fmt.Errorf("%s %q: %q is neither a host name nor an IP address", field, text, host)
	}
	return Address{strings.ToLower(host), int(port)}, nil
}

// ParseDialAddress parses an address to which other hosts connect, so it rejects wildcard hosts. field identifies
// the address in the error.
func ParseDialAddress(field, text string) (Address, error) {
	a, err := parseBindAddress(field, text)
	if err == nil && a.isWildcard() {
		err = fmt.Errorf("%s %q names no host; use the address to which other hosts connect", field, text)
	}
	return a, err
}

func (a Address) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(a.Port)) }

func (a Address) isWildcard() bool { return a.Host == "" || net.ParseIP(a.Host).IsUnspecified() }

// HasSameHost reports whether a and other have the same host. It treats "localhost" as 127.0.0.1.
func (a Address) HasSameHost(other Address) bool {
	canonicalizeHost := func(host string) string {
		if host == "localhost" {
			return "127.0.0.1"
		}
		return host
	}
	return canonicalizeHost(a.Host) == canonicalizeHost(other.Host)
}

// IsLoopback reports whether the host is "localhost" or a loopback IP address.
func (a Address) IsLoopback() bool {
	return strings.EqualFold(a.Host, "localhost") || net.ParseIP(a.Host).IsLoopback()
}
