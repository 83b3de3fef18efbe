package table_test

import (
	"math/rand/v2"
	"testing"

	"github.com/quorumgate/quorumgate/internal/lib/table"
)

func TestPackPreservesValuesOfEveryWidth(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var growing table.Column
	for width := range 65 {
		for _, count := range []int{1, 2, 7, 8, 9, 1024} {
			growing.Reset()
			minValue, expected := int64(random.Uint64()), make([]int64, count)
			for i := range expected {
				expected[i] = minValue + int64(random.Uint64()>>(64-width))
				growing.Append(expected[i])
			}
			packed := growing.Pack()
			for i, value := range expected {
				if growing.At(i) != value || packed.At(i) != value {
					t.Fatalf("%d values of %d bits: number %d is %d, and %d once packed; expected %d", count, width, i,
						growing.At(i), packed.At(i), value)
				}
			}
		}
	}
}
