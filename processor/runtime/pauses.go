package runtime

import (
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/fold/fleet"
)

// pausesTag is the one key in the session fold's store that holds the partition's automatic pauses.
const pausesTag = 'p'

// queueNotices tells every partition of the events topic of pauses and their ends.
func (f *fleetFold) queueNotices(notices []fleet.Notice) {
	for _, notice := range notices {
		homes := len(f.admin.Installation().Events)
		for partition := range homes {
			for _, record := range notice.Records(partition, homes) {
				f.outbox.Add(f.outbox.Topics.Events, partition, record)
			}
		}
	}
}

// notice applies one between the events before it and those after.
func (f *sessionFold) notice(r *stream.Record) error {
	if err := f.drain(); err != nil {
		return err
	}
	orders, err := f.pauses.Read(r, f.position.Clock)
	if err != nil {
		f.deadLetter(r, err)
		return nil
	}
	f.pausesChanged = true
	return f.obey(orders, true)
}

func (f *sessionFold) loadPauses() error {
	stored, err := f.store.Get([]byte{pausesTag})
	if err != nil {
		return err
	}
	return f.pauses.Decode(stored)
}

func (f *sessionFold) putPauses() {
	if f.pausesChanged {
		f.store.Put([]byte{pausesTag}, f.pauses.Encode(f.position.Clock))
		f.pausesChanged = false
	}
}
