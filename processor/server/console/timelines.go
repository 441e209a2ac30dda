package console

import (
	"context"
	"html/template"
	"math"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/replay"
)

// Reading a timeline takes a core, and a page that is watched asks for it again and again.
const (
	timelinesAtOnce = 2
	timelinesKept   = 8
)

type timelineKey struct {
	tenant, id string
	within     replay.Range
	content    bool
}

type renderedTimeline struct {
	tenant string
	html   template.HTML
}

type timelines struct {
	service *ops.Service
	// Looking for an id that is not live reads a whole partition, and must not hold up the others.
	reading, searching chan struct{}
	recent             *lru.Cache[timelineKey, renderedTimeline]
}

func newTimelines(service *ops.Service) *timelines {
	recent, _ := lru.New[timelineKey, renderedTimeline](timelinesKept) // it fails only for a size below 1
	return &timelines{
		service:   service,
		reading:   make(chan struct{}, timelinesAtOnce),
		searching: make(chan struct{}, 1),
		recent:    recent,
	}
}

func (t *timelines) read(ctx context.Context, key timelineKey) (renderedTimeline, error) {
	if rendered, kept := t.recent.Get(key); kept {
		return rendered, nil
	}
	turns := t.reading
	openEnded := key.within.To == math.MaxInt64
	if openEnded {
		turns = t.searching
	}
	select {
	case turns <- struct{}{}:
		defer func() { <-turns }()
	case <-ctx.Done():
		return renderedTimeline{}, ctx.Err()
	}
	timeline, err := t.service.Timeline(ctx, key.tenant, key.id, key.within, key.content)
	if timeline == nil {
		return renderedTimeline{}, err
	}
	rendered := renderedTimeline{tenant: timeline.Tenant}
	rendered.html, err = timeline.HTML()
	if err == nil && !openEnded { // a range with an end never changes
		t.recent.Add(key, rendered)
	}
	return rendered, err
}
