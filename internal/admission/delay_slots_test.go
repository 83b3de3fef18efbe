package admission

import (
	"testing"
)

func TestDelaySlotsLeaveAShareToOtherCallers(t *testing.T) {
	slots := newDelaySlots(384)
	var heldSlots []*delaySlot
	acquireAll := func(tenantID, principalID string) (count int) {
		request := &Request{TenantID: tenantID, PrincipalID: principalID}
		for slot := new(delaySlot); slots.acquireSlot(slot, request); slot = new(delaySlot) {
			heldSlots, count = append(heldSlots, slot), count+1
		}
		return count
	}
	for _, step := range []struct {
		tenantID, principalID string
		expected              int
	}{{"a", "", 216}, {"a", "ann", 54}, {"a", "bob", 14}, {"b", "ann", 57}, {"c", "", 25}} {
		if actual := acquireAll(step.tenantID, step.principalID); actual != step.expected {
			t.Errorf("%+v acquired %d slots", step, actual)
		}
	}
	for tenantID := range "any number of further tenants" {
		acquireAll(string(rune(tenantID)), "")
	}
	if len(heldSlots) != 384 {
		t.Errorf("%d of 384 slots are held", len(heldSlots))
	}
	for _, slot := range heldSlots {
		slots.releaseSlot(slot)
		slots.releaseSlot(slot)
	}
	if slots.totalCount != 0 || len(slots.tenantCounts)+len(slots.principalCounts) != 0 {
		t.Errorf("slots leaked: %d, %v, %v", slots.totalCount, slots.tenantCounts, slots.principalCounts)
	}
}
