package rules

import (
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/processor/fold/rules/table"
)

// overwrite counts the steps in a row that do nothing but replace the whole of one file. Each gets a
// receipt, and each throws the one before away.
var overwrite = Rule{
	Name:       "overwrite",
	Rungs:      Rungs{Observe: 12, Block: 20, Stop: 23},
	Cause:      "The same file has been overwritten {n} times in a row, and nothing was done with it in between.",
	Remedy:     "Keep the draft that you have, and check it or hand it over.",
	Evidence:   "one file overwritten in {n} steps in a row",
	sees:       called | excused,
	starts:     func(in *input) bool { return overwrittenFile(in) != 0 },
	newCounter: func() counter { return &overwrites{} },
}

type overwrites struct{ sameSortSteps }

func (o *overwrites) see(in *input) Count { return o.extend(in, overwrittenFile(in)) }

// overwrittenFile returns a hash of the file that a call replaces, or 0. Such a tool is named for
// writing, and takes a path and content. Any further argument might make it append, or edit a part.
func overwrittenFile(in *input) uint64 {
	if !strings.Contains(in.name, "write") && !strings.Contains(in.name, "Write") {
		return 0
	}
	var arguments map[string]jsontext.Value
	if json.Unmarshal(in.identity, &arguments) != nil || len(arguments) != 2 {
		return 0
	}
	if arguments["content"] == nil && arguments["contents"] == nil && arguments["text"] == nil {
		return 0
	}
	for _, name := range [...]string{"path", "file_path", "filePath", "file", "filename"} {
		if path, ok := arguments[name]; ok {
			return table.Mix(in.tool, xxhash.Sum64(path))
		}
	}
	return 0
}
