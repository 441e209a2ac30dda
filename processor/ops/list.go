package ops

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/questions"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/session"
)

// wholeListRows is about how many sessions of a whole list are asked for at a time.
const wholeListRows = 24_000

// A listing is the start of a list, with its sums.
type listing struct {
	reply
	sessions []Session // of the rows
}

// list puts a query to the owners of the sessions, and returns at most so many of them.
func (s *Service) list(ctx context.Context, q query, most int) (*listing, error) {
	if err := q.Filter.check(); err != nil {
		return nil, err
	}
	holds, err := s.Holds(ctx)
	if err != nil {
		return nil, err
	}
	q.Now = s.Now()
	for account := range holds.by {
		if q.Filter.ID == "" && (events.Account{Tenant: q.Filter.Tenant}).Picks(account) {
			q.Held = append(q.Held, account)
		}
	}
	replies, err := s.askOwners(ctx, q)
	if err != nil {
		return nil, err
	}
	found := &listing{reply: merge(replies)}
	if len(found.Rows) > most {
		found.Rows = found.Rows[:most]
		found.More = true
	}
	var row session.Row
	for _, one := range found.Rows {
		if err := row.Decode(one.Row); err != nil {
			return nil, err
		}
		listed := present(one.Rank.Tenant, one.Rank.ID, &row, holds, q.Now)
		for i, stop := range listed.Stops {
			listed.Stops[i] = stop.Named(listed.Tenant, listed.ID)
		}
		found.sessions = append(found.sessions, listed)
	}
	return found, nil
}

func (s *Service) askOwners(ctx context.Context, q query) ([]reply, error) {
	if !s.admin.Upgraded() {
		return nil, refuse(ErrUnanswered, "the processors are of an earlier release; finish their upgrade, or use that release's doomstop")
	}
	covers, err := s.homeEnds(ctx, q.Filter.ID)
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(q)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	answers, err := s.Asker.Ask(ctx, s.cluster.Topics.Events, covers, body)
	if errors.Is(err, questions.ErrNoProcessor) || errors.Is(err, questions.ErrBehind) {
		return nil, refuse(ErrUnanswered, "%v. Only a processor knows the live sessions; `doomstop replay` reads them from their events", err)
	}
	if err != nil {
		return nil, err
	}
	replies := make([]reply, 0, len(answers))
	for partition, answer := range answers {
		var r reply
		if err := json.Unmarshal(answer, &r); err != nil {
			return nil, fmt.Errorf("the answer about partition %d: %w", partition, err)
		}
		replies = append(replies, r)
	}
	return replies, nil
}

// homeEnds returns where a session's home partition ends now or, with no id, where each home does.
func (s *Service) homeEnds(ctx context.Context, id string) (map[int]int64, error) {
	if id != "" {
		end, err := s.cluster.End(ctx, s.cluster.Topics.Events, s.home(id))
		return map[int]int64{s.home(id): end}, err
	}
	ends, err := s.cluster.Ends(ctx, s.cluster.Topics.Events)
	covers := map[int]int64{}
	for partition := range min(len(ends), s.homes()) {
		covers[partition] = ends[partition]
	}
	return covers, err
}

func (s *Service) homes() int         { return len(s.admin.Installation().Events) }
func (s *Service) home(id string) int { return stream.Home(id, s.homes()) }

// EachPage passes on every session that a filter picks, by tenant and id, many at a time.
func (s *Service) EachPage(ctx context.Context, f SessionFilter, visit func([]Session) error) error {
	q := query{Filter: f, Order: byName, Limit: max(1, wholeListRows/s.homes())}
	for {
		found, err := s.list(ctx, q, 2*wholeListRows)
		if err != nil {
			return err
		}
		if err := visit(found.sessions); err != nil || !found.More {
			return err
		}
		q.After = &found.Rows[len(found.Rows)-1].Rank
	}
}

// AllSessions returns every session that a filter picks, by tenant and id.
func (s *Service) AllSessions(ctx context.Context, f SessionFilter) (all []Session, err error) {
	err = s.EachPage(ctx, f, func(page []Session) error {
		all = append(all, page...)
		return nil
	})
	return all, err
}
