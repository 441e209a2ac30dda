package rawjson

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/test/seeded"
)

func TestSkimmingFindsTheMembersThatParsingDoes(t *testing.T) {
	values := rapid.SampledFrom([]string{
		`1`, `-1.5e3`, `null`, `true`, `""`, `"\\"`, `"a\\\"}"`, `[]`, `{}`, `[1,{"a":"]"},[]]`, `{"b":{"c":"\\"},"d":2}`,
		`"` + strings.Repeat(`a\"`, longString) + `"`,
	})
	seeded.Check(t, func(t *rapid.T) {
		space := rapid.SampledFrom([]string{"", " ", "\r\n\t"}).Draw(t, "space")
		var members []string
		for _, value := range rapid.SliceOfN(values, 0, 5).Draw(t, "values") {
			members = append(members, space+String(rapid.String().Draw(t, "name"))+space+":"+space+value+space)
		}
		object := gjson.Parse("{" + strings.Join(members, ",") + space + "}")
		var got, want []string
		for name, value := range Skim(object) {
			got = append(got, name, value.Raw, value.Type.String())
		}
		for name, value := range object.ForEach {
			want = append(want, name.Str, value.Raw, value.Type.String())
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
