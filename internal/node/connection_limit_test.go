package node

import "testing"

func TestConnectionLimitFollowsFileLimit(t *testing.T) {
	expectedByFileLimit := map[int]int{256: 128, 1024: 512, 2048: 1408, 4096: 3072, 22000: 16384, 65536: 16384}
	for fileLimit, expected := range expectedByFileLimit {
		if actual := computeConnectionLimit(fileLimit); actual != expected {
			t.Errorf("%d files: expected %d connections, actual %d", fileLimit, expected, actual)
		}
	}
}
