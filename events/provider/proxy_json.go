package provider

import (
	"strings"

	"github.com/tidwall/sjson"
)

// These edit JSON text and keep every byte that they are not asked to change. They fail only
// for a path that does not fit the text, and then leave it as it is.

func withRaw(object, path, raw string) string {
	edited, err := sjson.SetRaw(object, path, raw)
	if err != nil {
		return object
	}
	return edited
}

func withString(object, path, text string) string { return withRaw(object, path, jsonString(text)) }

func withoutField(object, path string) string {
	edited, err := sjson.Delete(object, path)
	if err != nil {
		return object
	}
	return edited
}

func jsonList(values []string) string { return "[" + strings.Join(values, ",") + "]" }
