package console

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/replay"
	"github.com/doomstop/doomstop/processor/server/access"
	"github.com/doomstop/doomstop/sinks/report"
)

// replayWait bounds the reading of one session's timeline.
const replayWait = time.Minute

type sessionPage struct {
	Tenant   string // of the token, if it has one
	Timeline *report.Timeline
	Problem  string
}

func (c *Console) session(w http.ResponseWriter, r *http.Request) {
	grant := access.From(r.Context())
	key := sessionKey{cmp.Or(r.FormValue("tenant"), grant.Tenant, events.Default), r.FormValue("id")}
	page, status := sessionPage{Tenant: grant.Tenant}, http.StatusOK
	var err error
	if grant.Sees(key.tenant) && key.id != "" {
		page.Timeline, err = c.timeline(r.Context(), key)
	}
	if err != nil {
		c.log.Warn("cannot read a session's timeline", "error", err)
		status, page.Problem = http.StatusServiceUnavailable, "This session could not be read from Kafka in time. Try again, or use doomstop replay --session."
	} else if page.Timeline == nil {
		status, page.Problem = http.StatusNotFound, "Kafka holds no events of this session. Check its id and tenant."
	}
	c.render(w, status, "session", page)
}

func (c *Console) timeline(ctx context.Context, key sessionKey) (*report.Timeline, error) {
	ctx, cancel := context.WithTimeout(ctx, replayWait)
	defer cancel()
	select {
	case c.replays <- struct{}{}:
		defer func() { <-c.replays }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	// A block or stop says when its session began, which spares reading the partition before that.
	notBefore := c.catches.sessionStart(key)
	if !notBefore.IsZero() {
		notBefore = notBefore.Add(-time.Minute)
	}
	filter := replay.Filter{Tenant: key.tenant, Session: key.id}
	topic, err := replay.OpenTopic(ctx, c.cluster, c.admin, filter, notBefore)
	if err != nil {
		return nil, err
	}
	result, err := replay.Fold(ctx, topic.History, replay.Options{Filter: filter, Timelines: replay.KeepAll, Log: c.log})
	if err != nil {
		return nil, err
	}
	defer result.Close()
	return result.Timeline(key.tenant, key.id)
}
