package state

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// Two tables take turns, since the chunks that one frees go to the other.
func TestRowsKeepTheirValuesAsTheyMoveAndMemoryStaysBounded(t *testing.T) {
	random := rand.New(rand.NewPCG(18, 18))
	tables := [2]table{newTable(), newTable()}
	want := [2]map[string][]byte{{}, {}}
	var lent, lentWas [2][]entry
	for n := range 60_000 {
		which := n % 2
		table := &tables[which]
		key := fmt.Sprint("key", random.IntN(1500))
		size := len(want[which][key]) + random.IntN(100)
		if random.IntN(20) == 0 {
			size = []int{0, 40, 3000, largestShared, chunkBytes - chunkBytes/65 - 20, 2 * chunkBytes}[random.IntN(6)]
		}
		want[which][key] = bytes.Repeat([]byte{byte(n), byte(n >> 8)}, size/2)
		table.put([]byte(key), want[which][key])

		switch n / 2 % 1000 {
		case 0:
			for i := range table.rows {
				e := table.entry(&table.rows[i])
				lent[which] = append(lent[which], e)
				lentWas[which] = append(lentWas[which], entry{data: bytes.Clone(e.data)})
				table.rows[i].unsaved = false
			}
			table.clearChanged()
			table.lend()
		case 500:
			checkTable(t, table, want[which])
			for i, e := range lent[which] {
				if !bytes.Equal(e.data, lentWas[which][i].data) {
					t.Fatalf("%q changed while it was lent", lentWas[which][i].data[:e.keyLen])
				}
			}
			lent[which], lentWas[which] = nil, nil
			table.reclaim()
			table.drop(table.oldest(table.size() / 8 * random.IntN(9)))
			checkTable(t, table, want[which])
		case 999:
			checkTable(t, table, want[which])
		}
	}
}

// checkTable holds each row to its value, and the chunks that are taken to the size that is reported.
func checkTable(t *testing.T, table *table, want map[string][]byte) {
	t.Helper()
	for i := range table.rows {
		e := table.entry(&table.rows[i])
		if found, _ := table.find(e.key()); int(found) != i || !bytes.Equal(e.value(), want[string(e.key())]) {
			t.Fatalf("%q is row %d, is found at %d, and has %d bytes for %d", e.key(), i, found, len(e.value()), len(want[string(e.key())]))
		}
	}
	taken := 0
	for _, c := range slices.Concat(table.arena.chunks, table.arena.freed) {
		if c != nil {
			taken += len(c.data)
		}
	}
	if taken > table.size()+chunkBytes {
		t.Fatalf("the chunks hold %d bytes, and the table reports %d", taken, table.size())
	}
}
