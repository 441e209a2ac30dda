// Package apis lists the model APIs that the gateway serves. Each has a folder here.
package apis

import (
	"github.com/doomstop/doomstop/clients/gateway/apis/chat"
	"github.com/doomstop/doomstop/clients/gateway/apis/embeddings"
	"github.com/doomstop/doomstop/clients/gateway/apis/gemini"
	"github.com/doomstop/doomstop/clients/gateway/apis/messages"
	"github.com/doomstop/doomstop/clients/gateway/apis/responses"
	"github.com/doomstop/doomstop/clients/gateway/wire"
)

// All returns the APIs. A request that shows none of them is answered in the shape of the first.
func All() []wire.API {
	return []wire.API{
		chat.API{},
		responses.API{},
		messages.API{},
		gemini.API{},
		responses.Compact{},
		embeddings.API{},
		gemini.Embeddings{},
	}
}
