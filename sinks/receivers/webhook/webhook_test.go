package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/sinks/notify"
)

func TestTheBodyIsTheAlertSignedWithEachSecret(t *testing.T) {
	var header http.Header
	var body []byte
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		header = r.Header
		body, _ = io.ReadAll(r.Body)
	}))
	defer server.Close()
	endpoint, _ := notify.NewEndpoint(server.URL)
	keys := []string{"the key that is being retired", "the key that is to replace it"}
	var secrets string
	for _, key := range keys {
		secrets += "whsec_" + base64.StdEncoding.EncodeToString([]byte(key)) + "\r\n"
	}
	receiver, err := New(endpoint, secrets)
	if err != nil {
		t.Fatal(err)
	}
	alert := &events.Alert{Kind: events.KindAlert, ID: "a1", Name: events.AlertToolFailing, Tool: "search", Time: time.Unix(1, 0).UTC()}
	before := time.Now().Unix()
	if err := receiver.Deliver(t.Context(), alert); err != nil {
		t.Fatal(err)
	}

	if got, err := events.DecodeControl(body); err != nil || !reflect.DeepEqual(got.Alert, alert) {
		t.Errorf("body %s: %v", body, err)
	}
	sent, _ := strconv.ParseInt(header.Get("webhook-timestamp"), 10, 64)
	if header.Get("webhook-id") != "a1" || sent < before {
		t.Errorf("headers %v", header)
	}
	var want []string
	for _, key := range keys {
		mac := hmac.New(sha256.New, []byte(key))
		fmt.Fprintf(mac, "a1.%d.%s", sent, body)
		want = append(want, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	if got := header.Get("webhook-signature"); got != strings.Join(want, " ") {
		t.Errorf("signature %q, want %q", got, want)
	}
}

func TestAWebhookIsNeverUnsignedOrWeaklySigned(t *testing.T) {
	short := "whsec_" + base64.StdEncoding.EncodeToString(make([]byte, 23))
	for _, secret := range []string{"", " ", "whsec_", "whsec_not-base64!", short} {
		if _, err := New(notify.Endpoint{}, secret); !errors.Is(err, ErrSecret) {
			t.Errorf("%q: %v", secret, err)
		}
	}
}
