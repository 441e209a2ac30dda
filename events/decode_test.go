package events

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/test/outside"
	"github.com/doomstop/doomstop/test/seeded"
)

func jsonString(t *rapid.T) string {
	pieces := rapid.SampledFrom([]string{"a", "b", "B", " ", "plain text", "é", "😀", "\xff", "\xe2\x82", "\x7f", `\"`, `\\`, `\n`, `\b`, `\/`, `\u0041`, `\u001f`, `\ud83d`, `\ude00`, "{", "]", "#"})
	return `"` + strings.Join(rapid.SliceOfN(pieces, 0, 5).Draw(t, "string"), "") + `"`
}

func jsonValue(t *rapid.T, depth int) string {
	space := rapid.SampledFrom([]string{"", "", "", " ", "\r\n\t"}).Draw(t, "space")
	kind := rapid.IntRange(0, 3).Draw(t, "kind")
	if depth == 0 || kind == 2 {
		if rapid.Bool().Draw(t, "text") {
			return space + jsonString(t)
		}
		return space + rapid.SampledFrom([]string{"0", "-0", "7", "-12", "9007199254740993", "1.0", "-0.5", "1e2", "2E-3", "true", "false", "null"}).Draw(t, "scalar")
	}
	var items []string
	for range rapid.IntRange(0, 4).Draw(t, "items") {
		if item := jsonValue(t, depth-1); kind == 3 {
			items = append(items, item)
		} else {
			items = append(items, jsonString(t)+space+":"+item)
		}
	}
	if kind == 3 {
		return "[" + strings.Join(items, ",") + space + "]"
	}
	return "{" + space + strings.Join(items, ",") + "}"
}

func TestScannerAgreesWithTheLibrary(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		whole := jsonValue(t, 3)
		for i := range len(whole) + 1 {
			for _, damage := range []string{"", `"`, `\`, ",", ":", "}", "]", "0", "-", ".", "e", "u", "\x00", "\x1f", "\n"} {
				for _, text := range []string{whole[:i] + damage + whole[i:], whole[:i] + damage + whole[min(i+1, len(whole)):], whole[:i]} {
					s := scanner{data: []byte(text)}
					want := jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
					if got := s.value(MaxDepth) && s.atEnd(); got != want {
						t.Fatalf("%q: valid is %t, want %t", text, got, want)
					}
					_, err := Decode([]byte(`{"type":"tool_call","session_id":"s","step":1,"tool":"t","arguments":[` + text + `]}`))
					if want && err != nil {
						t.Fatalf("%q: %v", text, err)
					}
				}
			}
		}
	})
}

func TestShortWaysAgreeWithTheLibrary(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		for range 30 {
			quoted := []byte(jsonString(t))
			s := scanner{data: quoted}
			token, _ := s.token(0)
			if want, _ := jsontext.AppendUnquote(nil, quoted); !bytes.Equal(token.text(), want) {
				t.Fatalf("%q reads as %q, want %q", quoted, token.text(), want)
			}
			value := "{" + jsonString(t) + ":" + jsonValue(t, 0) + `,"k":` + jsonValue(t, 1) + "}"
			want := canonicalize([]byte(value))
			if got := Canonical(nil, []byte(value)); !bytes.Equal(got, want) {
				t.Fatalf("%q became %q, want %q", value, got, want)
			}
			if wrapped, err := jsontext.AppendQuote(nil, value); err == nil && !bytes.Equal(Canonical(make([]byte, 9), wrapped), want) {
				t.Fatalf("%q became %q, want %q", wrapped, Canonical(nil, wrapped), want)
			}
		}
	})
}

func TestEventsSurviveEncoding(t *testing.T) {
	var d Decoder
	seeded.Check(t, func(t *rapid.T) {
		name := rapid.StringN(1, 20, MaxIdentifier)
		want := Event{
			Type: Usage, SessionID: name.Draw(t, "session"), ID: name.Draw(t, "id"), Tenant: name.Draw(t, "tenant"), KeyID: name.Draw(t, "key"),
			Step: Step(name.Draw(t, "step")), Model: name.Draw(t, "model"), Await: rapid.Bool().Draw(t, "await"),
			Time: time.UnixMilli(rapid.Int64Range(1, 1e13).Draw(t, "time")).UTC(), InputTokens: rapid.Int64Range(0, MaxTokens).Draw(t, "tokens"),
			Cost: new(Money(rapid.Int64Range(0, int64(MaxAmount)).Draw(t, "cost"))),
		}
		data, err := want.Encode()
		var got Event
		if err == nil {
			err = d.Decode(data, &got)
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s: got %+v, %v", data, got, err)
		}
	})
}

func TestRefusalsNameTheCauseAndQuoteNoContent(t *testing.T) {
	call := func(rest string) string {
		return `{"type":"tool_call","session_id":"s","step":1,"tool":"t",` + rest + `}`
	}
	nested := func(n int) string { return call(`"arguments":` + strings.Repeat("[", n) + strings.Repeat("]", n)) }
	if _, err := Decode([]byte("\ufeff " + nested(MaxDepth-1) + "\r\n")); err != nil {
		t.Error(err)
	}
	for text, want := range map[string]string{
		"":                                     "empty",
		"[1]":                                  "must be a JSON object",
		`{"type":"tool_call","output":"secret`: "cut off",
		call(`"arguments":{"secret":secret}`):  "invalid JSON at byte 80",
		call(`"x":1`) + "{}":                   "more text follows",
		nested(MaxDepth):                       "nested more than 64",
		nested(400_000):                        "nested more than 64",
		nested(600_000):                        "limit is 1 MiB",
		`{"type":"nap","session_id":"s"}`:      `"nap" is unknown`,
		`{"type":"turn"}`:                      "session_id is required",
		call(`"time":"03/04/2026"`):            "not RFC 3339",
		call(`"await":true`):                   "await needs an id",
		call(`"tenant":{"secret":1}`):          "must be a string",
		call(`"id":"` + strings.Repeat("x", 257) + `"`): "257 bytes",
	} {
		if _, err := Decode([]byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.80q: %v, want %q", text, err, want)
		}
	}
}

func TestTimesInEverySpelling(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		want := time.Unix(rapid.Int64Range(1e9, 4e9).Draw(t, "seconds"), 0).UTC()
		local := want.In(time.FixedZone("", 1800*rapid.IntRange(-20, 24).Draw(t, "zone")))
		for _, text := range []string{local.Format(time.RFC3339), local.Format("2006-01-02 15:04:05 -0700"), want.Format(time.DateTime),
			want.Format("2006-01-02 15:04:05 UTC"), fmt.Sprint(want.Unix()), fmt.Sprint(want.UnixMilli())} {
			if got, err := ParseTime(text); err != nil || !got.Equal(want) {
				t.Fatalf("%s: %v, %v", text, got, err)
			}
		}
	})
}

func TestMoneyIsExact(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`[0-9]{1,12}(\.[0-9]{1,14})?(e-?[0-9]{1,2})?`).Draw(t, "text")
		exact, _ := new(big.Rat).SetString(text)
		want, err := strconv.ParseInt(exact.Mul(exact, big.NewRat(1e9, 1)).FloatString(0), 10, 64)
		if err != nil {
			want = math.MaxInt64
		}
		got, err := ParseMoney(text)
		again, _ := ParseMoney(got.String())
		if err != nil || int64(got) != want || again != got {
			t.Fatalf("%s: %d and then %d, want %d (%v)", text, got, again, want, err)
		}
	})
}

func TestFingerprintVectors(t *testing.T) {
	data, err := os.ReadFile(outside.Path(t, "cases/fingerprints.json"))
	var file struct {
		Vectors []struct {
			Tool, Fingerprint string
			Arguments         jsontext.Value
		}
	}
	if err == nil {
		err = json.Unmarshal(data, &file, json.MatchCaseInsensitiveNames(true), jsontext.AllowInvalidUTF8(true))
	}
	if err != nil || len(file.Vectors) == 0 {
		t.Fatal("no vectors: ", err)
	}
	for _, v := range file.Vectors {
		if got := Fingerprint(v.Tool, Canonical(nil, v.Arguments)); got != v.Fingerprint {
			t.Errorf("%s %s: %s, want %s", v.Tool, v.Arguments, got, v.Fingerprint)
		}
	}
}
