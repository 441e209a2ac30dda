package runtime

import (
	"slices"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

// Each checkpoint names the topics that have had its outputs, by their ids. A topic with another id
// was deleted and made again, so the fold publishes to it all that its state can tell. The new id is
// noted only after that, so a successor finishes what a crash cuts short.

// rebuildBacklog is how many parcels may wait for a topic before its rebuild pauses.
const rebuildBacklog = 4

// A knownTopic is one that a partition's outputs have gone to, or whose loss it reports.
type knownTopic struct {
	name   string
	id     stream.TopicID
	lostAt int64 // when it was last found to have been replaced, in Unix ms, or 0
}

// A newTopic is one whose id the partition has not seen before.
type newTopic struct {
	name string
	id   stream.TopicID
	// replaces is false for a new installation, and for state of a release that kept no ids.
	replaces bool
}

// A restatement queues what a fold's state holds for some new topics, a little at each step.
type restatement interface {
	step() (ended bool, err error)
	close()
}

// rebuild is a restatement that is under way.
type rebuild struct {
	restatement
	topics []newTopic
}

func (p *position) topic(name string) knownTopic {
	if i := slices.IndexFunc(p.topics, func(t knownTopic) bool { return t.name == name }); i >= 0 {
		return p.topics[i]
	}
	return knownTopic{name: name}
}

func (p *position) noteTopic(topic knownTopic) {
	p.topics = slices.DeleteFunc(p.topics, func(t knownTopic) bool { return t.name == topic.name })
	p.topics = append(p.topics, topic)
}

func (w *worker) newTopics() (found []newTopic) {
	ids := w.topicIDs()
	for _, name := range w.kind.tracks {
		known := w.position.topic(name).id
		if id := ids[name]; id != "" && id != known {
			found = append(found, newTopic{name: name, id: id, replaces: known != ""})
		}
	}
	return found
}

// lacks reports whether some topic that matters is missing, or has yet to be rebuilt.
func (w *worker) lacks(matters func(topic string) bool) bool {
	ids := w.topicIDs()
	return slices.ContainsFunc(w.kind.fills, func(name string) bool {
		return matters(name) && ids[name] != w.position.topic(name).id
	})
}

// rebuildSome takes one step toward filling the topics that are new.
func (w *worker) rebuildSome() error {
	found := w.newTopics()
	if w.rebuild != nil && !slices.Equal(found, w.rebuild.topics) {
		w.endRebuild()
	}
	if found == nil {
		return nil
	}
	if w.rebuild == nil {
		begun, err := w.fold.restate(found)
		if err != nil {
			return err
		}
		w.rebuild = &rebuild{restatement: begun, topics: found}
		w.visits.forgetMarks()
	}
	if !w.mayRebuild() {
		return nil
	}
	ended, err := w.rebuild.step()
	if err != nil || !ended {
		return err
	}
	for _, topic := range found {
		known := knownTopic{name: topic.name, id: topic.id}
		if topic.replaces {
			known.lostAt = w.now().UnixMilli()
			w.log.Warn("a topic was lost; all that the state holds for it is being published again", "topic", topic.name)
		}
		w.position.noteTopic(known)
	}
	w.endRebuild()
	w.touch()
	return nil
}

// mayRebuild reports whether a rebuild is under way, and its topics keep up with it.
func (w *worker) mayRebuild() bool {
	return w.rebuild != nil && !slices.ContainsFunc(w.rebuild.topics, func(t newTopic) bool {
		return w.outbox.Backlog(t.name) >= rebuildBacklog
	})
}

func (w *worker) endRebuild() {
	if w.rebuild != nil {
		w.rebuild.close()
		w.rebuild = nil
	}
}
