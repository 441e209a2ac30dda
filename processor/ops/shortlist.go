package ops

import "slices"

// A shortlist keeps the first few values in an order, out of any number.
type shortlist[T any] struct {
	limit   int
	compare func(a, b T) int
	values  []T
	offered int64
}

func (s *shortlist[T]) offer(value T) {
	s.offered++
	if len(s.values) >= s.limit && (s.limit == 0 || s.compare(value, s.values[s.limit-1]) >= 0) {
		return
	}
	i, _ := slices.BinarySearchFunc(s.values, value, s.compare)
	s.values = slices.Insert(s.values, i, value)
	s.values = s.values[:min(len(s.values), s.limit)]
}
