package provider_test

import (
	"os"
	"reflect"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

func TestVectors(t *testing.T) {
	data, err := os.ReadFile("testdata/usage.json")
	if err != nil {
		t.Fatal(err)
	}
	var vectors []struct {
		Name  string         `json:"name"`
		Reply jsontext.Value `json:"reply"`
		Usage *events.Event  `json:"usage"`
	}
	if err := json.Unmarshal(data, &vectors); err != nil || len(vectors) == 0 {
		t.Fatal(len(vectors), err)
	}
	for _, v := range vectors {
		got, found := provider.Read(v.Reply)
		if got.Type = ""; found != (v.Usage != nil) || found && !reflect.DeepEqual(&got, v.Usage) {
			t.Errorf("%s: got %+v, %v; want %+v", v.Name, got, found, v.Usage)
		}
	}
}
