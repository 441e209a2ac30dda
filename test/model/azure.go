package model

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/sjson"
)

// AzureDeployment is the name under which gpt-4.1 is deployed. Any other deployment is named after its model.
const AzureDeployment = "billing-prod"

// azure serves the paths of deployments, which take their model from the path, need a date, and
// read the key only from api-key.
func azure(plain http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || r.Header.Get("Api-Key") == "" || !r.URL.Query().Has("api-version") {
			writeJSON(w, http.StatusNotFound, chat{}.failure(http.StatusNotFound, "Resource not found"))
			return
		}
		name := r.PathValue("name")
		body, _ = sjson.SetBytes(body, "model", strings.Replace(name, AzureDeployment, "gpt-4.1", 1))
		inner := r.Clone(r.Context())
		inner.URL.Path = "/v1" + strings.TrimPrefix(r.URL.Path, "/openai/deployments/"+name)
		inner.Header.Set("Authorization", "Bearer "+r.Header.Get("Api-Key"))
		inner.Body = io.NopCloser(bytes.NewReader(body))
		plain.ServeHTTP(w, inner)
	}
}
