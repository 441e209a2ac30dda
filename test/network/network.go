// Package network stands between one client and its Kafka brokers, as proxies on loopback, so that a
// test can part that client from them while others go on. It carries plaintext only.
package network

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/segmentio/kafka-go/protocol"
)

// A Parting says what does not get through. As with TCP, nobody is told, and what was held up arrives
// once the link has healed, even if its sender has given up.
type Parting struct {
	requests func(protocol.ApiKey) bool
	replies  bool
}

// Everything stops requests and replies alike.
func Everything() Parting {
	return Parting{requests: func(protocol.ApiKey) bool { return true }, replies: true}
}

// Replies lets requests take effect, and the client hears nothing of it.
func Replies() Parting { return Parting{replies: true} }

// Coordinator stops the requests of a group's member. The client can still read and write.
func Coordinator() Parting {
	return only(protocol.JoinGroup, protocol.SyncGroup, protocol.Heartbeat, protocol.LeaveGroup, protocol.OffsetCommit, protocol.OffsetFetch)
}

// Leaders stops reading and writing. The client stays in its groups.
func Leaders() Parting {
	return only(protocol.Produce, protocol.Fetch, protocol.ListOffsets, protocol.DeleteRecords)
}

func only(apis ...protocol.ApiKey) Parting {
	return Parting{requests: func(api protocol.ApiKey) bool { return slices.Contains(apis, api) }}
}

// A Link is one client's way to the brokers.
type Link struct {
	// Addrs are what to give the client in place of the brokers' addresses.
	Addrs []string

	renames [][2][]byte // each broker's address and its proxy's, as metadata has them
	workers sync.WaitGroup

	mu          sync.Mutex
	changed     *sync.Cond
	parting     Parting
	held        int
	closed      bool
	connections map[*connection]bool
}

type connection struct {
	client, broker net.Conn
	forgotten      atomic.Bool
	// api is that of the latest request. kafka-go waits for each reply before it sends the next.
	api atomic.Int32
}

// ToKafka returns a link that lasts for the test. The addresses are those that the brokers advertise.
func ToKafka(t testing.TB, brokers []string) *Link {
	t.Helper()
	l := &Link{connections: map[*connection]bool{}}
	l.changed = sync.NewCond(&l.mu)
	t.Cleanup(l.close)
	var listeners []net.Listener
	for _, broker := range brokers {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { listener.Close() })
		listeners = append(listeners, listener)
		l.Addrs = append(l.Addrs, listener.Addr().String())
		l.renames = append(l.renames, [2][]byte{onWire(broker), onWire(listener.Addr().String())})
	}
	for i, listener := range listeners {
		l.workers.Go(func() { l.accept(listener, brokers[i]) })
	}
	return l
}

// onWire returns a host and then its port, as every version of a metadata reply has them.
func onWire(addr string) []byte {
	host, port, _ := net.SplitHostPort(addr)
	number, _ := strconv.Atoi(port)
	return binary.BigEndian.AppendUint32([]byte(host), uint32(number))
}

// Part holds up some traffic, on old and new connections, until Heal.
func (l *Link) Part(parting Parting) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.parting = parting
	l.changed.Broadcast()
}

// Heal delivers what was held up, and lets all through again.
func (l *Link) Heal() { l.Part(Parting{}) }

// Held is the number of messages that are being held up.
func (l *Link) Held() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held
}

// Forget makes the open connections hang for good, as when a firewall loses its table. New ones work.
func (l *Link) Forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.connections {
		c.forgotten.Store(true)
	}
}

func (l *Link) close() {
	l.mu.Lock()
	l.closed = true
	for c := range l.connections {
		c.client.Close()
		c.broker.Close()
	}
	l.mu.Unlock()
	l.Heal()
	l.workers.Wait()
}

func (l *Link) accept(listener net.Listener, addr string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		l.workers.Go(func() { l.serve(client, addr) })
	}
}

func (l *Link) serve(client net.Conn, addr string) {
	defer client.Close()
	broker, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer broker.Close()
	c := &connection{client: client, broker: broker}
	l.mu.Lock()
	closed := l.closed
	l.connections[c] = true
	l.mu.Unlock()
	if closed {
		return
	}
	l.workers.Go(func() { l.carryReplies(c) })
	l.carryRequests(c)
	l.mu.Lock()
	delete(l.connections, c)
	l.mu.Unlock()
}

func (l *Link) carryRequests(c *connection) {
	for {
		message, err := readMessage(c.client)
		if err != nil {
			return
		}
		api := protocol.ApiKey(binary.BigEndian.Uint16(message[4:]))
		c.api.Store(int32(api))
		l.holdWhile(func(p Parting) bool { return p.requests != nil && p.requests(api) })
		if !c.forgotten.Load() {
			_, _ = c.broker.Write(message) // carryReplies learns of a broken connection too
		}
	}
}

func (l *Link) carryReplies(c *connection) {
	for {
		message, err := readMessage(c.broker)
		l.holdWhile(func(p Parting) bool { return p.replies })
		if c.forgotten.Load() {
			return
		}
		if err != nil {
			c.client.Close()
			return
		}
		if protocol.ApiKey(c.api.Load()) == protocol.Metadata {
			for _, rename := range l.renames {
				message = bytes.ReplaceAll(message, rename[0], rename[1])
			}
		}
		_, _ = c.client.Write(message) // carryRequests learns of a broken connection too
	}
}

func (l *Link) holdWhile(parted func(Parting) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held++
	for parted(l.parting) {
		l.changed.Wait()
	}
	l.held--
}

// readMessage returns one request or reply, with the length that it begins with.
func readMessage(r io.Reader) ([]byte, error) {
	var length [4]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return nil, err
	}
	message := make([]byte, len(length)+int(binary.BigEndian.Uint32(length[:])))
	copy(message, length[:])
	_, err := io.ReadFull(r, message[len(length):])
	return message, err
}
