// Package timers owns the question "what is due?" for many keys at once. It reads no clock, and no
// answer takes longer for the keys that are not due.
package timers

import (
	"container/heap"
	"iter"
	"maps"
	"math"
)

// Never is later than any time.
const Never = math.MaxInt64

// A Set holds one time for each of some keys. The zero value is ready.
type Set[K comparable] struct{ queue queue[K] }

// Set gives a key its time, in place of any that it had.
func (s *Set[K]) Set(key K, at int64) {
	if i, found := s.queue.places[key]; found {
		s.queue.timers[i].at = at
		heap.Fix(&s.queue, i)
		return
	}
	if s.queue.places == nil {
		s.queue.places = map[K]int{}
	}
	heap.Push(&s.queue, timer[K]{key: key, at: at})
}

// Get returns a key's time.
func (s *Set[K]) Get(key K) (at int64, found bool) {
	i, found := s.queue.places[key]
	if !found {
		return Never, false
	}
	return s.queue.timers[i].at, true
}

// Delete removes a key, and reports whether it had a time.
func (s *Set[K]) Delete(key K) bool {
	i, found := s.queue.places[key]
	if found {
		heap.Remove(&s.queue, i)
	}
	return found
}

// Len counts the keys.
func (s *Set[K]) Len() int { return s.queue.Len() }

// Keys yields the keys, in no order.
func (s *Set[K]) Keys() iter.Seq[K] { return maps.Keys(s.queue.places) }

// Next returns the earliest time, or Never.
func (s *Set[K]) Next() int64 {
	if s.Len() == 0 {
		return Never
	}
	return s.queue.timers[0].at
}

// Due returns the keys whose time is now or earlier, in no order. They stay in the set.
func (s *Set[K]) Due(now int64) []K { return s.queue.appendDue(nil, 0, now) }

type timer[K comparable] struct {
	key K
	at  int64
}

// queue is a heap.Interface that knows where each key is.
type queue[K comparable] struct {
	timers []timer[K]
	places map[K]int
}

// appendDue searches the heap from one timer down. None is earlier than its parent.
func (q *queue[K]) appendDue(due []K, i int, now int64) []K {
	if i >= len(q.timers) || q.timers[i].at > now {
		return due
	}
	due = append(due, q.timers[i].key)
	due = q.appendDue(due, 2*i+1, now)
	return q.appendDue(due, 2*i+2, now)
}

func (q *queue[K]) Len() int           { return len(q.timers) }
func (q *queue[K]) Less(i, j int) bool { return q.timers[i].at < q.timers[j].at }

func (q *queue[K]) Swap(i, j int) {
	q.timers[i], q.timers[j] = q.timers[j], q.timers[i]
	q.places[q.timers[i].key] = i
	q.places[q.timers[j].key] = j
}

func (q *queue[K]) Push(value any) {
	added := value.(timer[K])
	q.places[added.key] = len(q.timers)
	q.timers = append(q.timers, added)
}

func (q *queue[K]) Pop() any {
	last := len(q.timers) - 1
	delete(q.places, q.timers[last].key)
	q.timers[last] = timer[K]{}
	q.timers = q.timers[:last]
	return nil
}
