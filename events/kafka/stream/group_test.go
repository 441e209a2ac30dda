package stream_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/rig"
)

type member struct {
	mu         sync.Mutex
	current    *stream.Member
	partitions []int
	leave      func()
}

func join(t *testing.T, r *rig.Rig) *member {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	m := &member{leave: func() { cancel(); running.Wait() }}
	running.Go(func() {
		err := r.Cluster.Join(ctx, r.Topics.SessionGroup, r.Topics.Events, func(current *stream.Member, partitions []int) {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.current, m.partitions = current, partitions
		})
		if err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(m.leave)
	return m
}

// holds waits until the member has n partitions.
func (m *member) holds(t *testing.T, n int) (current *stream.Member, partitions []int) {
	t.Helper()
	rig.Eventually(t, "an assignment", func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		current, partitions = m.current, m.partitions
		return len(partitions) == n
	})
	return current, partitions
}

func TestMembersSharePartitions(t *testing.T) {
	r := newRig(t)
	a := join(t, r)
	stale, _ := a.holds(t, 3)
	rig.Must(t, stale.Commit(map[int]stream.Commit{0: {Next: 7, Note: "ours"}}))

	b := join(t, r)
	_, kept := a.holds(t, 2)
	_, moved := b.holds(t, 1)
	rig.Equal(t, slices.Sorted(slices.Values(slices.Concat(kept, moved))), []int{0, 1, 2})
	rig.Fails(t, stale.Commit(map[int]stream.Commit{0: {Next: 9}}), nil, "commit")
	offsets, err := r.Cluster.Committed(rig.Context(t), r.Topics.SessionGroup, r.Topics.Events)
	rig.Must(t, err)
	rig.Equal(t, offsets, map[int]stream.Commit{0: {Next: 7, Note: "ours"}})

	a.leave()
	b.holds(t, 3)
}

func TestNewPartitionsAreAssigned(t *testing.T) {
	r := newRig(t)
	m := join(t, r)
	m.holds(t, 3)
	r.GrowTopic(r.Topics.Events, 5)
	m.holds(t, 5)
}

func TestAnotherReleaseStandsByUntilTheGroupIsEmpty(t *testing.T) {
	r := newRig(t)
	var standingBy, oldJoined, newJoined atomic.Bool
	var members errgroup.Group
	join := func(release string, joined *atomic.Bool) (leave func()) {
		ctx, leave := context.WithCancel(rig.Context(t))
		as := stream.Release{Name: release, StandingBy: func() { standingBy.Store(true) }}
		members.Go(func() error {
			return r.Cluster.JoinAs(ctx, r.Topics.SessionGroup, r.Topics.Events, as, func(*stream.Member, []int) { joined.Store(true) })
		})
		return leave
	}
	leaveOld := join("old", &oldJoined)
	rig.Eventually(t, "the old release to join", oldJoined.Load)
	leaveNew := join("new", &newJoined)
	rig.Eventually(t, "the new release to stand by", standingBy.Load)
	rig.Equal(t, newJoined.Load(), false)
	leaveOld()
	rig.Eventually(t, "the new release to join", newJoined.Load)
	leaveNew()
	rig.Must(t, members.Wait())
}
