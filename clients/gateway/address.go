package gateway

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/doomstop/doomstop/clients/gateway/wire"
)

// Azure serves OpenAI's APIs under /openai, in two forms. The older names a deployment in the path
// and a date in the query, and takes its key only in a header of its own. The newer is /openai/v1.
const (
	azureRoot      = "/openai"
	azureKeyHeader = "Api-Key"
	azureVersion   = "api-version="
)

// address is the URL at which to ask for an endpoint with some model, with the caller's query.
func (u *upstream) address(at wire.Endpoint, from prefix, model, query string) *url.URL {
	address := *u.base
	root, atAzureRoot := strings.CutSuffix(address.Path, azureRoot)
	takesAzureForm := address.Path == "" || atAzureRoot && !strings.Contains(root, "/v1")
	switch {
	case from.azure != "" && takesAzureForm && from.deployment != "":
		address.Path = root + azureRoot + "/deployments/" + cmp.Or(model, from.deployment)
	case from.azure != "" && takesAzureForm:
		address.Path = root + from.azure
	case from.version == "" && strings.HasSuffix(address.Path, azureRoot+"/v1"): // it refuses the older form's dates
		isDate := func(parameter string) bool { return strings.HasPrefix(parameter, azureVersion+"20") }
		query = strings.Join(slices.DeleteFunc(strings.Split(query, "&"), isDate), "&")
	default:
		address.Path = at.API.BasePath(address.Path, from.version)
	}
	address.Path += at.PathFor(model)
	address.RawPath = ""
	address.RawQuery = strings.Trim(address.RawQuery+"&"+query, "&")
	return &address
}

// authorize puts the upstream's key where it looks for one. Servers that imitate an API with a
// header of its own differ on that, so they get it both ways.
func (u *upstream) authorize(api wire.API, address *url.URL, header http.Header) {
	if u.secret == "" {
		return
	}
	if own := api.Route().KeyHeader; own != "" {
		header.Set(cmp.Or(u.host.KeyHeader, own), u.secret)
		if u.host.KeyHeader != "" {
			return
		}
	}
	if strings.Contains(address.Path, azureRoot+"/") {
		header.Set(azureKeyHeader, u.secret)
	}
	header.Set("Authorization", "Bearer "+u.secret)
}
