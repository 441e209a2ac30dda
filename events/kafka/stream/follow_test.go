package stream_test

import (
	"errors"
	"testing"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/rig"
)

// The new topic is longer than the old, and the reader does not fetch in between, so no offset gives it away.
func TestReadersNoticeATopicThatWasMadeAnew(t *testing.T) {
	r, ctx := newRig(t), rig.Context(t)
	topic := r.Topics.Control
	publish(t, r, topic, "old")
	bookmark, end, _, err := r.Cluster.Resume(ctx, topic, 0, stream.Bookmark{})
	rig.Must(t, err)
	bookmark.Next = end

	replaced := false
	done := errors.New("done")
	err = r.Cluster.Follow(ctx, topic, 0, 0, func(b *stream.Batch) error {
		if b.Anew {
			rig.Equal(t, string(b.Records[0].Value), "first")
			return done
		}
		if !replaced && b.Next == 1 {
			replaced = true
			r.DeleteTopic(topic)
			_, err := r.Cluster.TopicID(ctx, topic)
			rig.Fails(t, err, stream.ErrNoTopic)
			r.CreateTopic(topic, 1, nil)
			publish(t, r, topic, "first", "second")
		}
		return nil
	})
	rig.Fails(t, err, done)

	from, end, anew, err := r.Cluster.Resume(ctx, topic, 0, bookmark)
	rig.Must(t, err)
	rig.Equal(t, []any{from.Next, end, anew}, []any{int64(0), int64(2), true})
	_, _, anew, err = r.Cluster.Resume(ctx, topic, 0, from)
	rig.Must(t, err)
	rig.Equal(t, anew, false)
}
