package rejections

import (
	"container/heap"
	"container/list"
	"hash/maphash"
	"strings"
	"sync"
	"time"
)

// Bounds of a node's log.
const (
	DefaultCapacity = 20_000
	MaxAge          = 7 * 24 * time.Hour
	maxFieldBytes   = 512
)

// Log is safe for concurrent use.
type Log struct {
	capacity int
	seed     maphash.Seed

	mu sync.Mutex
	// entries holds *storedEntry values, oldest first.
	entries  list.List
	root     group
	groups   map[groupKey]*group
	sequence uint64
}

// Entry is one error response. Unknown fields are empty.
type Entry struct {
	RequestID string
	// AtMs is the node's wall clock, as a Unix time.
	AtMs           int64
	Node, Endpoint string
	// Status, Type and Detail describe the error as the caller received it.
	Status                                   int
	Type, Detail                             string
	TenantID, PrincipalID, APIKeyID, Address string
}

// Query selects up to MaxCount entries. An empty field matches every entry.
type Query struct {
	RequestID, TenantID, PrincipalID string
	MaxCount                         int
}

type storedEntry struct {
	Entry
	leaf *group
}

// NewLog returns an empty log of at most capacity entries.
func NewLog(capacity int) *Log {
	return &Log{capacity: capacity, seed: maphash.MakeSeed(), groups: map[groupKey]*group{}}
}

// AddEntry stores a copy of entry. credential distinguishes callers who have the same
// identity and address, and only a 64-bit keyed hash of it is kept.
func (l *Log) AddEntry(entry Entry, credential string) {
	// A field may be a substring of a request body, which must not stay reachable.
	for _, field := range [...]*string{
		&entry.RequestID, &entry.TenantID, &entry.PrincipalID, &entry.APIKeyID, &entry.Detail,
	} {
		*field = strings.Clone(strings.ToValidUTF8((*field)[:min(len(*field), maxFieldBytes)], ""))
	}
	var path [4]uint64
	for i, name := range [...]string{entry.TenantID, entry.PrincipalID, entry.Address, credential} {
		path[i] = maphash.String(l.seed, name)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.removeExpired(entry.AtMs)
	l.sequence++
	current := &l.root
	for _, nameHash := range path {
		current = l.ensureGroup(groupKey{current, nameHash})
		current.entryCount, current.lastSequence = current.entryCount+1, l.sequence
		heap.Fix(&current.key.parent.children, current.heapIndex)
	}
	current.elements = append(current.elements, l.entries.PushBack(&storedEntry{entry, current}))
	if l.entries.Len() > l.capacity {
		largest := &l.root
		for range path {
			largest = largest.children[0]
		}
		l.removeOldest(largest)
	}
}

func (l *Log) ensureGroup(key groupKey) *group {
	child := l.groups[key]
	if child == nil {
		child = &group{key: key}
		l.groups[key] = child
		heap.Push(&key.parent.children, child)
	}
	return child
}

func (l *Log) removeExpired(nowMs int64) {
	for l.entries.Len() > 0 {
		oldest := l.entries.Front().Value.(*storedEntry)
		if nowMs-oldest.AtMs <= MaxAge.Milliseconds() {
			return
		}
		l.removeOldest(oldest.leaf)
	}
}

func (l *Log) removeOldest(leaf *group) {
	l.entries.Remove(leaf.elements[0])
	leaf.elements[0], leaf.elements = nil, leaf.elements[1:]
	for current := leaf; current != &l.root; current = current.key.parent {
		siblings := &current.key.parent.children
		if current.entryCount--; current.entryCount > 0 {
			heap.Fix(siblings, current.heapIndex)
			continue
		}
		heap.Remove(siblings, current.heapIndex)
		delete(l.groups, current.key)
	}
}

// FindEntries returns the entries that match query, newest first.
func (l *Log) FindEntries(query Query, nowMs int64) []Entry {
	matches := func(expected, actual string) bool { return expected == "" || expected == actual }
	l.mu.Lock()
	defer l.mu.Unlock()
	l.removeExpired(nowMs)
	var found []Entry
	for element := l.entries.Back(); element != nil && len(found) < query.MaxCount; element = element.Prev() {
		entry := &element.Value.(*storedEntry).Entry
		if matches(query.RequestID, entry.RequestID) && matches(query.TenantID, entry.TenantID) &&
			matches(query.PrincipalID, entry.PrincipalID) {
			found = append(found, *entry)
		}
	}
	return found
}
