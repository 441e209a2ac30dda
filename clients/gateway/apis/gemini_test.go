package apis

import (
	"fmt"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/clients/gateway/apis/gemini"
	"github.com/doomstop/doomstop/clients/gateway/wire"
)

const geminiGreeting = `"contents":[{"parts":[{"text":"hi"}]}]`

func TestGeminisLimitsAreReadAndSetInEitherSpelling(t *testing.T) {
	for _, name := range [][3]string{{"generationConfig", "maxOutputTokens", "candidateCount"}, {"generation_config", "max_output_tokens", "candidate_count"}} {
		r := parseRequest(t, gemini.API{}, fmt.Sprintf(`{%s,%q:{%q:70,%q:3}}`, geminiGreeting, name[0], name[1], name[2]))
		a := wire.NewAsk(r)
		a.SetCap("maxOutputTokens", 9)
		want := fmt.Sprintf(`{%s,%q:{%q:9,%q:3}}`, geminiGreeting, name[0], name[1], name[2])
		if d := r.Demand; !d.Capped || d.Cap != 70 || d.Choices != 3 || a.String() != want {
			t.Errorf("read %+v and sent %s", d, a)
		}
	}
	for fields, want := range map[string]string{
		`"generationConfig":{},"generation_config":{}`:                     "generationConfig must appear once",
		`"generationConfig":{"maxOutputTokens":1,"max_output_tokens":900}`: "maxOutputTokens must appear once",
		`"generationConfig":{"maxoutputtokens":1}`:                         "maxOutputTokens must appear once",
		`"generationConfig":{"maxOutputTokens":0}`:                         "whole number from 1",
		`"generationConfig":[{"candidateCount":8}]`:                        "must be an object",
		geminiGreeting: "contents must appear once",
	} {
		if _, err := readRequest(gemini.API{}, []byte(`{`+geminiGreeting+`,`+fields+`}`)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", fields, err)
		}
	}
}

func TestWhatIsUnknownToGeminiHasNoWorstCase(t *testing.T) {
	for body, want := range map[string]string{
		geminiGreeting + `,"tools":[{"function_declarations":[{"name":"f"}]}]`:                 "",
		geminiGreeting + `,"tools":[{"functionDeclarations":[{}],"google_search":{}}]`:         "googleSearch",
		geminiGreeting + `,"cached_content":"cachedContents/1"`:                                "cached content",
		geminiGreeting + `,"systemInstruction":{"parts":{"fileData":{}}}`:                      "system instruction",
		`"contents":[{"parts":[{"text":"a","zq":1}]}]`:                                         "zq",
		`"contents":{"parts":{"function_response":{"response":{"zq":1},"parts":[{"yq":{}}]}}}`: "yq",
	} {
		if got := parseRequest(t, gemini.API{}, `{`+body+`}`).Demand.Unbounded; !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s is refused as %q", body, got)
		}
	}
	for part, want := range map[string]wire.Weight{
		`{"inlineData":{"mimeType":"image/png","data":"AAAA"}}`:                          {Images: 1},
		`{"inline_data":{"mime_type":"application/pdf","data":"JVBERi0vUGFnZS9QYWdl"}}`:  {Pages: 2},
		`{"inlineData":{"mimeType":"audio/wav","data":"AAAA"}}`:                          {OpenEnded: true},
		`{"functionResponse":{"parts":[{"fileData":{"fileUri":"https://files.test"}}]}}`: {OpenEnded: true},
	} {
		got := parseRequest(t, gemini.API{}, `{"contents":[{"parts":[`+part+`]}]}`).Demand.Weight
		if got.Bytes = 0; got != want {
			t.Errorf("%s weighs %+v", part, got)
		}
	}
}

func TestTextBesideAWithheldCallStillReachesGeminisCaller(t *testing.T) {
	event := func(parts string) string {
		return `data: {"candidates":[{"content":{"role":"model","parts":[` + parts + "]}}]}\r\n\r\n"
	}
	s, passed, held := readStream(t, gemini.API{}, event(`{"text":"Let "}`)+event(`{"text":"me "}`)+
		event(`{"text":"try."},{"functionCall":{"name":"f"},"thoughtSignature":"s"},{"functionCall":{"name":"g"}}`))
	own := s.Reply()
	got, _, _ := readStream(t, gemini.API{}, passed+s.End(own, held, wire.Ending{Reply: own, Withheld: []bool{true, false}}, true))
	reply := got.Reply()
	if reply.Text != "Let me try." || describeCalls(reply) != " g ;" || reply.CallItems()[0].Get("thoughtSignature").Str != "s" || !got.Finished() {
		t.Errorf("the agent got %+v", reply)
	}
}

func TestANewScreenshotInGeminisResultIsANewResult(t *testing.T) {
	output := func(image string) string {
		const body = `{"contents":[{"parts":[{"functionResponse":{"response":{"output":"ok"},"parts":[{"inlineData":{"data":%q}}]}}]}]}`
		return string(parseRequest(t, gemini.API{}, fmt.Sprintf(body, image)).Tail().Outcomes()[0].Output)
	}
	if first := output("AAAA"); first == output("BBBB") || first != output("AAAA") {
		t.Errorf("the result is %s", first)
	}
}
