package rejections

import "container/list"

// group is a node of the tree that counts entries by tenant, principal, address and credential.
type group struct {
	key        groupKey
	entryCount int
	// lastSequence is the sequence number of the newest entry.
	lastSequence uint64
	heapIndex    int
	children     groupHeap
	// elements is set in a leaf, oldest first.
	elements []*list.Element
}

type groupKey struct {
	parent   *group
	nameHash uint64
}

// groupHeap implements heap.Interface. Its first element is the group to evict from:
// the one with the most entries or, among equals, the least recently active.
type groupHeap []*group

func (h groupHeap) Len() int { return len(h) }

func (h groupHeap) Less(i, j int) bool {
	if h[i].entryCount != h[j].entryCount {
		return h[i].entryCount > h[j].entryCount
	}
	return h[i].lastSequence < h[j].lastSequence
}

func (h groupHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *groupHeap) Push(value any) {
	child := value.(*group)
	child.heapIndex = len(*h)
	*h = append(*h, child)
}

func (h *groupHeap) Pop() any {
	lastIndex := len(*h) - 1
	child := (*h)[lastIndex]
	(*h)[lastIndex], *h = nil, (*h)[:lastIndex]
	// A group that was once large must not keep its memory.
	if lastIndex < cap(*h)/4 {
		*h = append(groupHeap(nil), *h...)
	}
	return child
}
