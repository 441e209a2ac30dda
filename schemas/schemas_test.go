package schemas_test

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/goccy/go-yaml"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/schemas"
	"github.com/doomstop/doomstop/test/rig"
)

func compile(t *testing.T, location string) *jsonschema.Schema {
	file, _, _ := strings.Cut(location, "#")
	data, err := schemas.Files.ReadFile(file)
	rig.Must(t, err)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	rig.Must(t, err)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	rig.Must(t, compiler.AddResource(file, document))
	schema, err := compiler.Compile(location)
	rig.Must(t, err)
	return schema
}

func validate(schema *jsonschema.Schema, data []byte) error {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		return err
	}
	return schema.Validate(value)
}

func TestSchemasHaveTheFieldsOfTheGoTypes(t *testing.T) {
	for location, value := range map[string]any{"event.schema.json": events.Event{}, "control.schema.json#/$defs/command": events.Command{}, "control.schema.json#/$defs/alert": events.Alert{}} {
		var fields []string
		for field := range reflect.TypeOf(value).Fields() {
			fields = append(fields, strings.Split(field.Tag.Get("json"), ",")[0])
		}
		slices.Sort(fields)
		if properties := slices.Sorted(maps.Keys(compile(t, location).Properties)); !slices.Equal(fields, properties) {
			t.Errorf("%s has %v, and Go has %v", location, properties, fields)
		}
	}
}

func TestTheEventSchemaAndTheDecoderAgree(t *testing.T) {
	schema := compile(t, "event.schema.json")
	for _, kind := range []string{"tool_call", "tool_result", "usage", "turn", "provider_error", "session_end", "nap"} {
		for _, rest := range []string{`"x":1`, `"step":1`, `"step":"a","tool":"t","call_id":"c"`, `"step":null,"tool":"t","call_id":null`, `"call_id":"c","status":402`,
			`"source":"cron"`, `"step":1,"cost_usd":-1`, `"step":1,"input_tokens":"12"`, `"await":true`, `"await":true,"id":7`, `"tenant":[]`} {
			text := []byte(`{"session_id":"s","type":"` + kind + `",` + rest + `}`)
			if _, err := events.Decode(text); (err == nil) != (validate(schema, text) == nil) {
				t.Errorf("%s: the decoder says %v, and the schema %v", text, err, validate(schema, text))
			}
		}
	}
}

// An unknown key makes the parser list the known ones.
func TestThePolicySchemaHasTheParsersKeys(t *testing.T) {
	data, err := schemas.Files.ReadFile("policy.schema.json")
	rig.Must(t, err)
	for _, text := range []string{"zz: 1", "rules: {stall: {zz: 1}}", "tools: {t: {zz: 1}}", "tools: {t: {loop_key: {zz: 1}}}", "prices: {m: {zz: 1}}",
		"tools: {t: {when: [{zz: 1}]}}", "tools: {t: {when: [{arguments: {a: {zz: 1}}}]}}",
		"budgets: [{zz: 1}]", "alerts: {zz: 1}", "alerts: {spend_spike: {zz: 1}}", "alerts: {tool_failing: {zz: 1}}", "alerts: {provider_limit: {zz: 1}}"} {
		_, err := policy.Parse("policy", text)
		known := regexp.MustCompile(`(?m)use one of (.*)$`).FindStringSubmatch(err.Error())
		if known == nil {
			t.Fatalf("%s: %v", text, err)
		}
		for _, key := range regexp.MustCompile(`, | or `).Split(known[1], -1) {
			if !bytes.Contains(data, []byte(`"`+key+`": `)) {
				t.Errorf("the schema lacks %s", key)
			}
		}
		if converted, _ := yaml.YAMLToJSON([]byte(text)); validate(compile(t, "policy.schema.json"), converted) == nil {
			t.Errorf("the schema takes %s", text)
		}
	}
}

func TestEveryExamplePolicyIsValid(t *testing.T) {
	texts := slices.DeleteFunc(rig.Examples(t, "yaml"), func(text string) bool { return !strings.HasPrefix(text, "# policy.yaml") })
	files, _ := filepath.Glob("../deploy/policies/*.yaml")
	for _, file := range files {
		text, err := os.ReadFile(file)
		rig.Must(t, err)
		texts = append(texts, string(text))
	}
	for _, text := range texts {
		_, err := policy.Parse("example", text)
		rig.Must(t, err)
		converted, err := yaml.YAMLToJSON([]byte(text))
		rig.Must(t, err)
		rig.Must(t, validate(compile(t, "policy.schema.json"), converted))
	}
	if len(files) < 3 || len(texts) == len(files) {
		t.Errorf("found %d files and %d examples", len(files), len(texts))
	}
}

func TestEveryExampleRecordIsValid(t *testing.T) {
	event, control := compile(t, "event.schema.json"), compile(t, "control.schema.json")
	demo, err := os.ReadFile("../cmd/doomstop/internal/demo/sessions.jsonl")
	rig.Must(t, err)
	real := rig.Start(t, nil, "replay", "--format", "json", "--policy", "../deploy/policies/shadow.yaml", "../cmd/doomstop/internal/demo/sessions.jsonl").Succeeds() +
		rig.Start(t, nil, "replay", "--format", "json", "--policy", "../deploy/policies/tight.yaml", "../cmd/doomstop/internal/demo/sessions.jsonl").Succeeds()
	checked := map[string]int{}
	values := jsontext.NewDecoder(strings.NewReader(strings.Join(rig.Examples(t, "json"), "") + string(demo) + real))
	for values.PeekKind() != 0 {
		value, err := values.ReadValue()
		rig.Must(t, err)
		var head struct{ Type, Kind string }
		rig.Must(t, json.Unmarshal(value, &head, json.MatchCaseInsensitiveNames(true)))
		if checked[head.Type+head.Kind]++; head.Type != "" {
			_, err = events.Decode(value)
			rig.Must(t, err)
			rig.Must(t, validate(event, value))
		} else if head.Kind == events.KindCommand || head.Kind == events.KindAlert {
			_, err = events.DecodeControl(value)
			rig.Must(t, err)
			rig.Must(t, validate(control, value))
		}
	}
	if checked["alert"] == 0 || checked["command"] == 0 || checked["turn"] == 0 {
		t.Errorf("checked only %v", checked)
	}
}
