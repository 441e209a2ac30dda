package workload

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"unicode/utf8"
)

// A quantile says that a share of all texts has at most so many bytes.
type quantile struct{ share, bytes float64 }

// The two tables hold the sizes of 20,277 calls and their results in 1,780 public agent sessions
// (SWE-bench, tau-bench, tau2-bench, LiveMCPBench and InterCode). The means are 177 and 917 bytes.

func argumentSizes() []quantile {
	return []quantile{
		{0, 2}, {.05, 24}, {.1, 26}, {.2, 39}, {.3, 48}, {.4, 62}, {.5, 71}, {.6, 86}, {.7, 110}, {.8, 149}, {.9, 241},
		{.95, 569}, {.98, 1445}, {.99, 2170}, {.995, 3108}, {.999, 8879}, {.9995, 11753}, {.9999, 14122}, {1, 15716},
	}
}

func outputSizes() []quantile {
	return []quantile{
		{0, 0}, {.05, 6}, {.1, 32}, {.2, 45}, {.3, 61}, {.4, 74}, {.5, 122}, {.6, 237}, {.7, 439}, {.8, 781}, {.9, 1566},
		{.95, 2928}, {.98, 8935}, {.99, 10613}, {.995, 10616}, {.999, 52645}, {.9995, 86494}, {.9999, 329536}, {1, 868176},
	}
}

// size interpolates geometrically, since a straight line through so long a tail overstates the mean.
func size(table []quantile, share float64) int {
	i := 1
	for table[i].share < share {
		i++
	}
	low, high := table[i-1], table[i]
	return int(math.Round((low.bytes+1)*math.Pow((high.bytes+1)/(low.bytes+1), (share-low.share)/(high.share-low.share)))) - 1
}

// prose is the text that arguments and outputs are cut from: code, listings, JSON, logs and sentences.
// As in those sessions' outputs, about 6% of it is digits, 2% line ends and 1.5% quotes.
type prose []byte

func newProse(r *rand.Rand) prose {
	words := strings.Fields(`the of to in is for not self return value name file test error import class model field
		query result request user order status path line type data None default expected found object string
		reservation payment flight customer address function argument settings database migration module`)
	word := func() string { return words[r.IntN(len(words))] }
	var text []byte
	for len(text) < 4<<20 {
		switch kind := r.IntN(100); {
		case kind < 22:
			text = fmt.Appendf(text, "%*s%s = %s.%s_%s(%s, %d)\n", 4*r.IntN(4), "", word(), word(), word(), word(), word(), r.IntN(100))
		case kind < 42:
			text = fmt.Appendf(text, "%6d\t    if %s.%s is not %s:\n", r.IntN(2000), word(), word(), word())
		case kind < 54:
			text = fmt.Appendf(text, "./%s/%s/%s_%s.py:%d: %s '%s'\n", word(), word(), word(), word(), r.IntN(900), word(), word())
		case kind < 62:
			text = fmt.Appendf(text, "{\"%s_id\": \"%s_%d\", \"%s\": %d.%02d, \"%s\": [\"%s\"]}\n", word(), word(), r.IntN(1e4), word(), r.IntN(900), r.IntN(100), word(), word())
		case kind < 65:
			text = fmt.Appendf(text, "2026-03-%02dT%02d:%02d:%02dZ INFO %s %s in %d ms\n", 1+r.IntN(28), r.IntN(24), r.IntN(60), r.IntN(60), word(), word(), r.IntN(900))
		case kind < 71:
			text = fmt.Appendf(text, "    re.compile(r'\\b%s\\s+(\\w+)\\.%s')\n", word(), word())
		case kind < 75:
			text = fmt.Appendf(text, "✓ %s_%s (%d, %d)\n", word(), word(), r.IntN(100), r.IntN(100))
		default:
			for range 6 + r.IntN(10) {
				text = append(append(text, word()...), ' ')
			}
			text = fmt.Appendf(text, "%d.\n", r.IntN(100))
		}
	}
	return text
}

// cut returns about n bytes of whole characters.
func (p prose) cut(r *rand.Rand, n int) []byte {
	from := r.IntN(len(p) - n - utf8.UTFMax)
	to := from + n
	for !utf8.RuneStart(p[from]) {
		from++
	}
	for !utf8.RuneStart(p[to]) {
		to++
	}
	return p[from:to]
}
