package store

import (
	"fmt"

	"github.com/hashicorp/go-hclog"
)

// PebbleLog sends Pebble's log to hclog.
type PebbleLog struct {
	Log hclog.Logger
	// Abort must not return.
	Abort func(error)
}

func (l PebbleLog) Infof(format string, args ...any)  { l.Log.Debug(fmt.Sprintf(format, args...)) }
func (l PebbleLog) Errorf(format string, args ...any) { l.Log.Error(fmt.Sprintf(format, args...)) }

// Fatalf passes on the error among its arguments, if any, so that a full disk can be told apart.
func (l PebbleLog) Fatalf(format string, args ...any) {
	cause := fmt.Errorf(format, args...)
	for _, arg := range args {
		if err, ok := arg.(error); ok {
			cause = err
		}
	}
	l.Abort(cause)
}
