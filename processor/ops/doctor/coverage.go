package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/coverage"
	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/processor/words"
)

// mostKeys is how many keys the check of coverage names.
const mostKeys = 10

// coverage looks at the last hour or two, so that it is soon content with what has been mended.
func (d *Doctor) coverage(ctx context.Context) Finding {
	service := ops.New(d.Cluster, d.admin, d.Cluster.Log())
	found, err := service.Coverage(ctx, ops.CoverageQuery{Since: d.Now.Add(-time.Hour), Limit: mostKeys})
	if errors.Is(err, ops.ErrInvalid) {
		return Finding{Status: Skipped, Detail: err.Error()}
	} else if err != nil {
		return failure(err, "")
	}
	since := found.Since.Format("15:04 UTC")
	if found.Total == 0 {
		return fine("no key has had traffic since %s", since)
	}
	finding := fine("%s of %s on %s could be judged since %s",
		words.Count(found.Judged), words.Plural(found.Steps, "step"), words.Plural(found.Total, "key"), since)
	var remedies []string
	for _, key := range found.Keys {
		finding.Detail += "\n" + events.Printable(key.Headline())
		for _, gap := range key.Gaps {
			finding.Detail += "\n- " + gap.Finding
			if !slices.Contains(remedies, gap.Remedy) {
				remedies = append(remedies, gap.Remedy)
			}
		}
		if key.State == coverage.Unguarded || key.UnreadSpans > 0 {
			finding.Status = Warning
		}
	}
	if more := found.Total - int64(len(found.Keys)); more > 0 {
		finding.Detail += fmt.Sprintf("\nThe console's Coverage page has %s more, none of them worse.", words.Count(more))
	}
	finding.Remedy = strings.Join(remedies, "\n")
	return finding
}
