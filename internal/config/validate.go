package config

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
)

// MaxInitialMembers is the maximum length of the founders setting.
const MaxInitialMembers = 9

// Limits of the other settings.
const (
	maxContacts      = 64
	maxTokens        = 256
	minSnapshotBytes = 1 << 10
	minEvidenceBytes = 1 << 20
)

func (n *Node) validate() error {
	for _, err := range []error{
		ValidateName("name", n.Name),
		ValidateName("cluster_id", n.ClusterID),
		n.ValidateAddresses(),
		n.validateURL(),
		n.ValidateSeeds(),
		validateTokens(n.Tokens),
		validateDuration("election_timeout", n.ElectionTimeout, 20*time.Millisecond, time.Minute),
		validateDuration("deadline", n.Deadline, 10*time.Millisecond, time.Minute),
		validateDuration("shutdown_timeout", n.ShutdownTimeout, 10*time.Millisecond, time.Hour),
		validateSize("snapshot_bytes", n.SnapshotBytes, minSnapshotBytes),
		validateDuration("evidence.max_age", n.Evidence.MaxAge, time.Second, 36500*day),
		validateSize("evidence.max_bytes", n.Evidence.MaxBytes, minEvidenceBytes),
	} {
		if err != nil {
			return err
		}
	}
	return nil
}

func validateSize(field string, size, minValue int64) error {
	if size < minValue {
		return fmt.Errorf("%s is %d; it must be at least %d", field, size, minValue)
	}
	return nil
}

func validateDuration(field string, duration, minValue, maxValue time.Duration) error {
	if duration < minValue || duration > maxValue {
		return fmt.Errorf("%s is %v; it must be from %v to %v", field, duration, minValue, maxValue)
	}
	return nil
}

// ValidateAddresses validates the bind and advertise addresses of the API, peer and gossip listeners.
func (n *Node) ValidateAddresses() error {
	apiAddress, err := parseBindAddress("api.bind", n.API.Bind)
	if err != nil {
		return err
	}
	peerAddress, err := n.Peer.validate("peer")
	if err != nil {
		return err
	}
	hostsOverlap := apiAddress.HasSameHost(peerAddress) || apiAddress.isWildcard() || peerAddress.isWildcard()
	if hostsOverlap && apiAddress.Port == peerAddress.Port {
		return fmt.Errorf("api.bind and peer.bind both use port %d", apiAddress.Port)
	}
	_, err = n.Gossip.validate("gossip")
	return err
}

func (e Endpoint) validate(section string) (bind Address, err error) {
	if bind, err = parseBindAddress(section+".bind", e.Bind); err == nil {
		_, err = ParseDialAddress(section+".advertise", e.Advertise)
	}
	return bind, err
}

func (n *Node) validateURL() error {
	u, err := url.Parse(n.API.URL)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || u.User != nil {
		return errors.New("api.url must be a URL such as https://10.0.0.1:7410")
	}
	if u.Scheme == "http" && n.APIUsesTLS() {
		return fmt.Errorf("api.url %q must start with https: "+
			"the API uses TLS when api.tls is set or api.bind (%s) is not loopback",
			n.API.URL, n.API.Bind)
	}
	return nil
}

// ValidateSeeds validates the founders and contacts settings.
func (n *Node) ValidateSeeds() error {
	if len(n.InitialMembers) == 0 || len(n.InitialMembers) > MaxInitialMembers {
		return fmt.Errorf("founders lists %d nodes; it must list from 1 to %d",
			len(n.InitialMembers), MaxInitialMembers)
	}
	if len(n.Contacts) > maxContacts {
		return fmt.Errorf("contacts lists %d nodes; the maximum is %d", len(n.Contacts), maxContacts)
	}
	seenNames := map[string]bool{}
	for _, seed := range n.Seeds() {
		if err := ValidateName("node name in founders or contacts", seed.Name); err != nil {
			return err
		}
		if seenNames[seed.Name] {
			return fmt.Errorf("node %s is listed twice among founders and contacts", seed.Name)
		}
		seenNames[seed.Name] = true
		if _, err := ParseDialAddress(seed.Name+"'s peer address", seed.Peer); err != nil {
			return err
		}
		if _, err := ParseDialAddress(seed.Name+"'s gossip address", seed.Gossip); err != nil {
			return err
		}
	}
	return nil
}

func validateTokens(tokens []Token) error {
	if len(tokens) == 0 || len(tokens) > maxTokens {
		return fmt.Errorf("tokens lists %d tokens; it must list from 1 to %d", len(tokens), maxTokens)
	}
	seenNames, namesByDigest := map[string]bool{}, map[string]string{}
	for _, token := range tokens {
		if err := ValidateName("token name", token.Name); err != nil {
			return err
		}
		if !slices.Contains(TokenRoles, token.Role) {
			return fmt.Errorf("token %s has role %q; it must be one of %s",
				token.Name, token.Role, strings.Join(TokenRoles, ", "))
		}
		// The error omits the value, which may be the token's secret.
		digest, err := hex.DecodeString(token.SHA256)
		if err != nil || len(digest) != sha256.Size {
			return fmt.Errorf("token %s: sha256 must be the token's SHA-256 digest, in 64 hexadecimal digits",
				token.Name)
		}
		if seenNames[strings.ToLower(token.Name)] {
			return fmt.Errorf("there is already a token named %s", token.Name)
		}
		if other, isDuplicate := namesByDigest[string(digest)]; isDuplicate {
			return fmt.Errorf("tokens %s and %s have the same digest", other, token.Name)
		}
		seenNames[strings.ToLower(token.Name)], namesByDigest[string(digest)] = true, token.Name
	}
	return nil
}
