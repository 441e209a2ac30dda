package stream

import (
	"cmp"
	"slices"
)

// claim is what a member was given in the last generation that it saw.
type claim struct {
	member     string
	generation int32
	partitions []int
}

// balance divides partitions so that shares differ by at most one and as few as possible move.
// Where two members claim a partition, the later generation keeps it.
func balance(claims []claim, partitions int) map[string][]int {
	claims = slices.Clone(claims)
	slices.SortFunc(claims, func(a, b claim) int {
		return cmp.Or(cmp.Compare(b.generation, a.generation), cmp.Compare(a.member, b.member))
	})
	taken := make([]bool, partitions)
	for i, c := range claims {
		claims[i].partitions = nil
		for _, p := range c.partitions {
			if p >= 0 && p < partitions && !taken[p] {
				taken[p] = true
				claims[i].partitions = append(claims[i].partitions, p)
			}
		}
	}

	// The larger shares go to those who hold most already.
	slices.SortStableFunc(claims, func(a, b claim) int { return cmp.Compare(len(b.partitions), len(a.partitions)) })
	quota := func(i int) int { return (partitions + len(claims) - 1 - i) / len(claims) }
	for i, c := range claims {
		if len(c.partitions) > quota(i) {
			for _, p := range c.partitions[quota(i):] {
				taken[p] = false
			}
			claims[i].partitions = c.partitions[:quota(i)]
		}
	}
	shares := make(map[string][]int, len(claims))
	free := 0
	for i, c := range claims {
		for ; len(c.partitions) < quota(i); free++ {
			if !taken[free] {
				c.partitions = append(c.partitions, free)
			}
		}
		slices.Sort(c.partitions)
		shares[c.member] = c.partitions
	}
	return shares
}
