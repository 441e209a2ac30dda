package wire

import (
	"strconv"

	"github.com/tidwall/gjson"
)

// A Failure is a provider's error. Status is 0 if the body names none.
type Failure struct {
	Status int
	// Codes are the words that name it, each on a line.
	Codes       string
	Message     string
	LimitSource string
}

// failureIn returns the error that a reply or a stream's event holds, or nil.
func failureIn(body gjson.Result) *Failure {
	failure := body.Get("error")
	if failure.Type == gjson.Null && body.Get("type").Str == "error" {
		failure = body
	}
	switch {
	case failure.Type == gjson.String:
		return &Failure{Message: failure.Str}
	case !failure.IsObject():
		return nil
	}
	status, _ := strconv.Atoi(failure.Get("code").String()) // OpenAI's codes are words
	return &Failure{
		Status:      status,
		Codes:       failure.Get("type").Str + "\n" + failure.Get("code").Str + "\n" + failure.Get("details.error_code").Str + "\n" + failure.Get("status").Str,
		Message:     failure.Get("message").String(),
		LimitSource: failure.Get("metadata.limit_source").String(),
	}
}
