package gateway

import (
	"strings"
	"testing"
)

func TestABulkyReplyKeepsItsOtherFieldsAsFarAsItCame(t *testing.T) {
	for reply, want := range map[string]string{
		`{"model":"m","data":[[1,2],[3]],"usage":{"prompt_tokens":9}}`: `{"model":"m","usage":{"prompt_tokens":9}}`,
		`{"model":"m","data":[[1,2],[3`:                                `{"model":"m"}`,
		`{"model":"m","data":[],"usage":{"prompt_tok`:                  `{"model":"m"}`,
		`[1,2]`: "",
	} {
		if got := fieldsApartFrom("data", strings.NewReader(reply)); got != want {
			t.Errorf("%s: got %s, want %s", reply, got, want)
		}
	}
}
