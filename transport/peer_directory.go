package transport

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// maxPeers bounds the directory. At the limit, the node that has been dead longest is evicted.
const maxPeers = 128

// Peer holds one node's last known addresses and liveness.
type Peer struct {
	Name          string
	PeerAddress   string
	GossipAddress string
	// APIURL is empty until it is received through gossip.
	APIURL string
	// Alive is gossip's liveness state, which lags by seconds.
	Alive bool
}

// nodeMetadata holds the addresses that a node advertises through gossip.
type nodeMetadata struct {
	Peer   string `json:"peer"`
	Gossip string `json:"gossip"`
	APIURL string `json:"api"`
}

type peerRecord struct {
	nodeMetadata
	seedAddress string
	alive       bool
	diedAt      time.Time
	// udpAddress is the resolved nodeMetadata.Gossip.
	udpAddress netip.AddrPort
}

// peerDirectory maps names to last known addresses.
type peerDirectory struct {
	mu      sync.Mutex
	records map[string]*peerRecord
}

func newPeerDirectory(name string, self nodeMetadata, seeds, lastKnown []Seed) *peerDirectory {
	d := &peerDirectory{records: map[string]*peerRecord{}}
	for _, seed := range seeds {
		d.records[seed.Name] = &peerRecord{
			nodeMetadata: nodeMetadata{Peer: seed.Peer, Gossip: seed.Gossip},
			seedAddress:  seed.Peer,
		}
	}
	for _, last := range lastKnown[:min(len(lastKnown), maxPeers)] {
		d.records[last.Name] = &peerRecord{
			nodeMetadata: nodeMetadata{Peer: last.Peer, Gossip: last.Gossip},
			seedAddress:  d.findRecord(last.Name).seedAddress,
		}
	}
	d.records[name] = &peerRecord{nodeMetadata: self, alive: true}
	return d
}

// findRecord returns the zero record for an unknown name.
func (d *peerDirectory) findRecord(name string) peerRecord {
	d.mu.Lock()
	defer d.mu.Unlock()
	if r := d.records[name]; r != nil {
		return *r
	}
	return peerRecord{}
}

// listDialAddresses returns the node's last known address and then its seed address,
// which the operator may have updated after an address change that gossip missed.
func (d *peerDirectory) listDialAddresses(name string) []string {
	r := d.findRecord(name)
	addresses := slices.Compact([]string{r.Peer, r.seedAddress})
	return slices.DeleteFunc(addresses, func(address string) bool { return address == "" })
}

func (d *peerDirectory) setAlive(name string, metadata nodeMetadata) {
	d.mu.Lock()
	defer d.mu.Unlock()
	r := d.records[name]
	if r == nil {
		if len(d.records) >= maxPeers && !d.evictLongestDead() {
			return
		}
		r = &peerRecord{}
		d.records[name] = r
	}
	if r.Gossip != metadata.Gossip {
		// A host name leaves it invalid until the next lookup.
		r.udpAddress, _ = netip.ParseAddrPort(metadata.Gossip)
	}
	r.nodeMetadata, r.alive = metadata, true
}

func (d *peerDirectory) setDead(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if r := d.records[name]; r != nil {
		r.alive, r.diedAt = false, time.Now()
	}
}

func (d *peerDirectory) evictLongestDead() bool {
	var oldest string
	for name, r := range d.records {
		if !r.alive && r.seedAddress == "" && (oldest == "" || r.diedAt.Before(d.records[oldest].diedAt)) {
			oldest = name
		}
	}
	delete(d.records, oldest)
	return oldest != ""
}

// setUDPAddress stores the result of a DNS lookup, unless the node's address has changed since.
func (d *peerDirectory) setUDPAddress(name, gossipAddress string, target netip.AddrPort) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if r := d.records[name]; r != nil && r.Gossip == gossipAddress {
		r.udpAddress = target
	}
}

func (d *peerDirectory) listPeers() []Peer {
	d.mu.Lock()
	defer d.mu.Unlock()
	peers := make([]Peer, 0, len(d.records))
	for name, r := range d.records {
		peers = append(peers, Peer{name, r.Peer, r.Gossip, r.APIURL, r.alive})
	}
	slices.SortFunc(peers, func(a, b Peer) int { return cmp.Compare(a.Name, b.Name) })
	return peers
}
