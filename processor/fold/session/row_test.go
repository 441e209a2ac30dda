package session

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/state/codec"
)

// checkRow holds a stored state's row to the whole of it.
func checkRow(t testing.TB, stored []byte) {
	t.Helper()
	if len(stored) == 0 {
		return
	}
	var state State
	must(t, state.Decode(stored))
	data, err := RowOf(stored)
	must(t, err)
	var row Row
	must(t, row.Decode(data))
	if !bytes.Equal(data, state.EncodeRow(nil)) || !reflect.DeepEqual(row.Summary(), state.Summary()) || row.Place() != state.Place() {
		t.Fatalf("the row says %+v, and the state %+v", row.Summary(), state.Summary())
	}
}

func TestADamagedAgentIsAnError(t *testing.T) {
	r := newRuntime(policy.Default(), habits{})
	r.try("helper", timeout)
	stored := r.state.Encode(nil)
	length := bytes.LastIndex(stored, []byte("helper")) - 1
	stored[length]++
	if err := new(State).Decode(stored); !errors.Is(err, codec.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}
