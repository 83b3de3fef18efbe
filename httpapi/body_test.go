package httpapi

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/gin-gonic/gin"
	"golang.org/x/sync/semaphore"

	"github.com/quorumgate/quorumgate/api"
	"github.com/quorumgate/quorumgate/internal/admission"
)

func newBodyContext(t *testing.T, body io.Reader) *gin.Context {
	c, _ := gin.CreateTestContext(httptest.NewRecorder())
	c.Request = httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", body)
	return c
}

func TestBodyReservesMemoryAsItArrives(t *testing.T) {
	const budgetBytes = 2 * maxPooledBytes
	buffer := bodyBuffer{budget: semaphore.NewWeighted(budgetBytes)}
	for sizeBytes, expected := range map[int]*admission.Error{40_000: nil, 2 * budgetBytes: admission.ErrOverloaded} {
		// MultiReader hides the length, so the request has no Content-Length.
		c := newBodyContext(t, io.MultiReader(bytes.NewReader(make([]byte, sizeBytes))))
		if _, actual := buffer.readRequestBody(c, 16*budgetBytes, 1); actual != expected {
			t.Errorf("%d bytes: actual %v, expected %v", sizeBytes, actual, expected)
		}
		buffer.releaseMemory()
	}
	if !buffer.budget.TryAcquire(budgetBytes) {
		t.Error("the budget was not released")
	}
}

func TestBodyBudgetCountsBufferCapacityAndCopy(t *testing.T) {
	const budgetBytes = 64 << 20
	buffer := bodyBuffer{budget: semaphore.NewWeighted(budgetBytes)}
	for _, sizeBytes := range []int{smallBodyBytes + 1, 300_000, maxPooledBytes, 4<<20 + 1, api.MaxBodyBytes} {
		expected := bytes.Repeat([]byte("0123456"), sizeBytes/7+1)[:sizeBytes]
		// Only the first reader has a Content-Length.
		for _, source := range []io.Reader{bytes.NewReader(expected), iotest.HalfReader(bytes.NewReader(expected))} {
			body, err := buffer.readRequestBody(newBodyContext(t, source), api.MaxBodyBytes, 1)
			if err != nil || !bytes.Equal(body, expected) {
				t.Errorf("a body of %d bytes was read incorrectly, with the error %v", sizeBytes, err)
			}
			usedBytes := int64(cap(body) + len(body))
			if excessBytes := budgetBytes - usedBytes + 1; buffer.budget.TryAcquire(excessBytes) {
				buffer.budget.Release(excessBytes)
				t.Errorf("a body of %d bytes uses %d bytes, and fewer are counted", sizeBytes, usedBytes)
			}
			buffer.releaseMemory()
		}
	}
	if !buffer.budget.TryAcquire(budgetBytes) {
		t.Error("the budget was not released")
	}
}

func TestDecoderAllocatesAtMostTwoCopies(t *testing.T) {
	const sizeBytes = 4 << 20
	for name, field := range map[string]string{
		"escaped body":    `"body":"` + strings.Repeat(`abcdef\n`, sizeBytes/8) + `"`,
		"invalid UTF-8":   `"body":"\n` + strings.Repeat("\xff", sizeBytes) + `"`,
		"huge attributes": `"attributes":{"a":"` + strings.Repeat("x", sizeBytes) + `"}`,
	} {
		body := []byte("{" + field + "}")
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := new(requestDecoder).decodeSingle(body, nil)
		runtime.ReadMemStats(&after)
		allocatedBytes := after.TotalAlloc - before.TotalAlloc
		if err != nil || allocatedBytes > 2*sizeBytes+sizeBytes/8 {
			t.Errorf("%s: allocated %d bytes for %d, with the error %v", name, allocatedBytes, sizeBytes, err)
		}
	}
}
