package events

import (
	"bytes"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/test/seeded"
)

// checkString holds the scanner, and the text that it gives, to the library's.
func checkString(t rapid.TB, quoted []byte) {
	s := scanner{data: quoted}
	value, ok := s.token(0)
	valid := jsontext.Value(quoted).IsValid(jsontext.AllowInvalidUTF8(true))
	if valid != (ok && s.atEnd()) {
		t.Fatalf("%q: valid is %t", quoted, valid)
	}
	if !valid {
		return
	}
	want, _ := jsontext.AppendUnquote(nil, value.raw)
	if got := value.text(); !bytes.Equal(got, want) {
		t.Fatalf("%q gave %q, want %q", quoted, got, want)
	}
	if (value.form&escaped != 0) != bytes.Contains(value.raw, []byte(`\`)) || !utf8.Valid(value.raw) && value.form&maybeNotASCII == 0 {
		t.Fatalf("%q has the form %b", quoted, value.form)
	}
}

func TestLongStringsAreReadAsTheLibraryReadsThem(t *testing.T) {
	sound := []string{"a", "n", "plain words ", "0123456789abcde", `\n`, `\t`, `\r`, `\"`, `\\`, `\\`, `\b`}
	odd := []string{"", "", `\u00e9`, `\/`, "é", "\xff", `\`, `"`, "\n", "\x1f", `\x`, `\ud83d`}
	seeded.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOfN(rapid.SampledFrom(sound), 0, 60).Draw(t, "pieces")
		for _, intruder := range odd {
			for at := range len(pieces) + 1 {
				text := `"` + strings.Join(pieces[:at], "") + intruder + strings.Join(pieces[at:], "")
				checkString(t, []byte(text))
				checkString(t, []byte(text+`"`))
				checkString(t, []byte(text+`"                    `))
			}
		}
	})
}

// checkMember holds the short way through a member to the plain one.
func checkMember(t rapid.TB, data []byte) {
	short, plain := scanner{data: data}, scanner{data: data}
	name, value, ok := short.member(1)
	wantName, wantValue, want := plain.anyMember(1)
	same := bytes.Equal(name.text(), wantName.text()) && bytes.Equal(value.raw, wantValue.raw) && bytes.Equal(value.text(), wantValue.text())
	if ok != want || short.i != plain.i || ok && !same {
		t.Fatalf("%q gave %q: %q up to %d (%t), want %q: %q up to %d (%t)", data, name.raw, value.raw, short.i, ok, wantName.raw, wantValue.raw, plain.i, want)
	}
}

func TestMembersOfEveryLengthAreReadAsThePlainWayReadsThem(t *testing.T) {
	for nameLength := range 36 {
		for valueLength := range 52 {
			member := `"` + strings.Repeat("n", nameLength) + `":"` + strings.Repeat("v", valueLength) + `"`
			for _, rest := range []string{"", "}", `,"next":"member","and":"another one"}`} {
				checkMember(t, []byte(member+rest))
				checkMember(t, []byte(member[:len(member)-1]))
				for at := range len(member) {
					for _, intruder := range []string{`"`, `\`, " ", "\n", "é"} {
						checkMember(t, []byte(member[:at]+intruder+member[at:]+rest))
					}
				}
			}
		}
	}
}

func FuzzMember(f *testing.F) {
	f.Add(`"session_id":"0123456789abcdef0123456789","step":12,"arguments":{"a":"\n"}}`)
	f.Fuzz(func(t *testing.T, text string) { checkMember(t, []byte(text)) })
}

func FuzzString(f *testing.F) {
	f.Add(`a long line of output\nwith \"quotes\", a path C:\\temp\\new and \u00e9 ✓ in it, and then some more"`)
	f.Fuzz(func(t *testing.T, text string) { checkString(t, []byte(`"`+text)) })
}

func FuzzEvent(f *testing.F) {
	f.Add([]byte(`{"type":"tool_call","session_id":"s","step":1,"tool":"t","time":"2026-11-12T09:00:00Z","arguments":"{\"a\":[1.0,\"é\"]}"}`))
	f.Add([]byte(`{"type":"usage","session_id":"s","step":"a","usage":{"prompt_tokens":5},"cost_usd":"0.5","parts":[{"model":"m"}]}`))
	f.Add([]byte(`{"type":"tool_result","session_id":"s","call_id":7,"output":{"pid":4,"took":"5 ms"},"output_sketch":"1.5.1.0.abcd"}`))
	f.Add([]byte("\ufeff" + `{"arguments":{"session_id":"no"},"session_id":null,"session_id":"","session\u005fid":7.0,"type":"turn","session_id":"7"}`))
	f.Add([]byte(`{"type":"turn","session_id":"one","session_id":"two"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := Decode(data)
		if err != nil {
			return
		}
		if id := SessionOf(data); string(id) != e.SessionID {
			t.Errorf("%q is of the session %q, not %q", data, e.SessionID, id)
		}
		if len(e.Arguments) > 0 && !Canonical(nil, e.Arguments).IsValid(jsontext.AllowDuplicateNames(true)) {
			t.Errorf("the canonical form of %q is not JSON", e.Arguments)
		}
		e.Conceal()
		again, err := e.Encode()
		if err == nil {
			_, err = Decode(again)
		}
		if err != nil {
			t.Errorf("%q was read, and then written as %q: %v", data, again, err)
		}
	})
}
