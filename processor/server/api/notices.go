package api

import (
	"cmp"
	"net/http"

	"github.com/doomstop/doomstop/events/kafka/view"
	"github.com/doomstop/doomstop/events/notice"
	"github.com/doomstop/doomstop/processor/server/access"
)

// consoleFor is where a caller's notices link to: by default this server, as the caller reached it.
func (s *Server) consoleFor(r *http.Request) string { return cmp.Or(s.ConsoleURL, access.Origin(r)) }

// withNotice returns a command with its words for people. It copies, since entries are shared.
func withNotice(e *view.Entry, console string) *view.Entry {
	text := notice.For(&e.Command, console)
	if text == "" {
		return e
	}
	worded := *e
	worded.Notice = text
	return &worded
}
