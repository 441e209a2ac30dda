// Package webhook posts each alert as JSON, signed as the Standard Webhooks specification says.
package webhook

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/sinks/notify"
)

// leastSecretBytes is the specification's.
const leastSecretBytes = 24

// ErrSecret is a signing secret that is missing, malformed or short.
var ErrSecret = errors.New(`the signing secret must be whsec_ and then 24 bytes or more in base64; make one with: echo "whsec_$(openssl rand -base64 32)"`)

// Receiver is one webhook.
type Receiver struct {
	endpoint notify.Endpoint
	signers  []*standardwebhooks.Webhook
}

// New takes one secret or, while it is being rotated, several with spaces between them.
func New(endpoint notify.Endpoint, secrets string) (*Receiver, error) {
	r := &Receiver{endpoint: endpoint}
	for secret := range strings.FieldsSeq(secrets) {
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
		if err != nil || len(key) < leastSecretBytes {
			return nil, ErrSecret
		}
		signer, err := standardwebhooks.NewWebhookRaw(key)
		if err != nil {
			return nil, ErrSecret
		}
		r.signers = append(r.signers, signer)
	}
	if len(r.signers) == 0 {
		return nil, ErrSecret
	}
	return r, nil
}

// Patience rides out a bad deployment or a wrong secret: the specification counts every
// answer but 2xx as a failure to retry. Delivery is in order, so later alerts wait that long.
func (*Receiver) Patience() (refusing, failing time.Duration) {
	return 15 * time.Minute, 24 * time.Hour
}

// Deliver posts the control record. Each attempt has the alert's id and a fresh timestamp.
func (r *Receiver) Deliver(ctx context.Context, alert *events.Alert) error {
	body, err := events.Control{Alert: alert}.Encode()
	if err != nil {
		return err
	}
	now := time.Now()
	signatures := make([]string, len(r.signers))
	for i, signer := range r.signers {
		if signatures[i], err = signer.Sign(alert.ID, now, body); err != nil {
			return err
		}
	}
	return r.endpoint.Post(ctx, http.Header{
		"Webhook-Id":        {alert.ID},
		"Webhook-Timestamp": {strconv.FormatInt(now.Unix(), 10)},
		"Webhook-Signature": {strings.Join(signatures, " ")},
	}, body)
}
