package gateway

import (
	"slices"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/events"
)

const (
	lessonsPerKey = 256
	lessonLife    = time.Hour
)

// lessons are what the gateway has learned from upstreams' answers. A request can provoke almost
// any answer, so each key has its own lessons: no key can add to another's, or crowd them out.
type lessons[Lesson any] struct {
	byKey sync.Map // of events.Account to *lru.Cache[topic, dated[Lesson]]

	sweeping sync.Mutex
	sweptAt  time.Time
}

// A topic is what a lesson is about.
type topic struct {
	url   string
	api   wire.API
	model string
}

type dated[Lesson any] struct {
	lesson Lesson
	at     time.Time
}

func (a *ask) topic() topic { return topic{a.upstream.URL, a.x.api, a.models[0]} }

func (l *lessons[Lesson]) get(key events.Account, about topic) (lesson Lesson, found bool) {
	own, found := l.byKey.Load(key)
	if !found {
		return lesson, false
	}
	entry, found := own.(*lru.Cache[topic, dated[Lesson]]).Get(about)
	if !found || time.Since(entry.at) > lessonLife {
		return lesson, false
	}
	return entry.lesson, true
}

func (l *lessons[Lesson]) add(key events.Account, about topic, lesson Lesson) {
	l.sweep()
	about.model = strings.Clone(about.model) // or it would keep the request's body
	own, _ := l.byKey.LoadOrStore(key, newCache[topic, dated[Lesson]](lessonsPerKey))
	own.(*lru.Cache[topic, dated[Lesson]]).Add(about, dated[Lesson]{lesson, time.Now()})
}

// sweep forgets the keys whose lessons have all expired, or a key for each end user would fill the memory.
func (l *lessons[Lesson]) sweep() {
	l.sweeping.Lock()
	defer l.sweeping.Unlock()
	if time.Since(l.sweptAt) < lessonLife {
		return
	}
	l.sweptAt = time.Now()
	holds := func(entry dated[Lesson]) bool { return time.Since(entry.at) <= lessonLife }
	for key, own := range l.byKey.Range {
		if !slices.ContainsFunc(own.(*lru.Cache[topic, dated[Lesson]]).Values(), holds) {
			l.byKey.Delete(key)
		}
	}
}
