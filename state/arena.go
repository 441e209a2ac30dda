package state

import "sync"

const (
	chunkBytes = 64 << 10
	// A row that is larger has a chunk of its own.
	largestShared = chunkBytes / 4
	// Holes may take one byte for every so many that are in use.
	livePerHole = 16
)

// An arena holds the bytes of a table's rows, one after another in large chunks. A session grows
// with nearly every event. On Go's heap each move would leave garbage, and each row would be one
// more object for the collector to visit.
type arena struct {
	chunks []*chunk // by number, and nil where that is vacant
	vacant []int32
	head   *chunk // which new rows go into

	live, holes int // bytes
	// shared is set while another goroutine may be reading. Chunks that are emptied then wait in freed.
	shared     bool
	freed      []*chunk
	freedBytes int
}

type chunk struct {
	number int32
	data   []byte  // its length is what has been taken
	holes  int     // bytes of that which have been freed
	rows   []int32 // that have been placed here; some may have left
}

// A place is where a row lies in an arena, and how much room it has there.
type place struct{ chunk, offset, room int32 }

var spareChunks = sync.Pool{New: func() any { return &chunk{data: make([]byte, 0, chunkBytes)} }}

func (a *arena) bytes(p place) []byte { return a.chunks[p.chunk].data[p.offset:][:p.room:p.room] }

// take finds room for a row.
func (a *arena) take(room int, row int32) place {
	c := a.head
	if room > largestShared {
		c = a.add(&chunk{data: make([]byte, 0, room)})
	} else if c == nil || len(c.data)+room > cap(c.data) {
		c = a.add(spareChunks.Get().(*chunk))
		a.head = c
	}
	p := place{chunk: c.number, offset: int32(len(c.data)), room: int32(room)}
	c.data = c.data[:len(c.data)+room]
	c.rows = append(c.rows, row)
	a.live += room
	return p
}

func (a *arena) add(c *chunk) *chunk {
	if len(a.vacant) == 0 {
		a.vacant = append(a.vacant, int32(len(a.chunks)))
		a.chunks = append(a.chunks, nil)
	}
	last := len(a.vacant) - 1
	c.number = a.vacant[last]
	a.vacant = a.vacant[:last]
	a.chunks[c.number] = c
	return c
}

// free gives up a place, and its chunk if nothing else is there.
func (a *arena) free(p place) {
	c := a.chunks[p.chunk]
	c.holes += int(p.room)
	a.holes += int(p.room)
	a.live -= int(p.room)
	if c.holes < len(c.data) {
		return
	}
	a.holes -= c.holes
	a.chunks[c.number] = nil
	a.vacant = append(a.vacant, c.number)
	if a.head == c {
		a.head = nil
	}
	a.freed = append(a.freed, c)
	a.freedBytes += len(c.data)
	a.recycle()
}

// recycle lets any arena have the chunks that nobody can be reading.
func (a *arena) recycle() {
	if a.shared {
		return
	}
	for _, c := range a.freed {
		if cap(c.data) == chunkBytes {
			*c = chunk{data: c.data[:0], rows: c.rows[:0]}
			spareChunks.Put(c)
		}
	}
	clear(a.freed)
	a.freed = a.freed[:0]
	a.freedBytes = 0
}

// excess is the bytes of holes and of freed chunks beyond what is tolerated.
func (a *arena) excess() int { return max(0, a.holes+a.freedBytes-a.live/livePerHole-chunkBytes) }

// emptiest returns the chunk whose rows should move next, or nil while the holes are few enough.
// While the arena is shared, moving would free nothing.
func (a *arena) emptiest() (found *chunk) {
	if a.shared || a.excess() == 0 {
		return nil
	}
	for _, c := range a.chunks {
		if c != nil && c != a.head && (found == nil || c.holes > found.holes) {
			found = c
		}
	}
	return found
}
