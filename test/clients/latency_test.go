package clients_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	doomstop "github.com/doomstop/doomstop/clients/go"
	"github.com/doomstop/doomstop/test/rig"
)

// awaitTimes returns how long each of some awaited calls took, in order of size.
func awaitTimes(t testing.TB, client *doomstop.Client, count int, pause time.Duration) (times []time.Duration) {
	var session *doomstop.Session
	for n := range count {
		if n%50 == 0 {
			session = client.Session(doomstop.SessionOptions{})
		}
		time.Sleep(pause)
		began := time.Now()
		_, err := doomstop.Run(t.Context(), session, doomstop.Call{Tool: "read", Arguments: n}, func() (int, error) { return n, nil })
		times = append(times, time.Since(began))
		rig.Must(t, err)
	}
	slices.Sort(times)
	return times
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// BenchmarkIdleSubscribers compares awaits with and without 10,000 other clients of the same
// tenant. Run it with -benchtime 1x.
func BenchmarkIdleSubscribers(b *testing.B) {
	const subscribers, awaits = 10_000, 2000
	url := rig.New(b).Processor(b.TempDir()).URL()
	client := open(b, doomstop.Config{URL: url, AlwaysAwait: true})
	alone := awaitTimes(b, client, awaits, 5*time.Millisecond)[awaits/2]
	for i := range subscribers {
		connection, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
		rig.Must(b, err)
		b.Cleanup(func() { _ = connection.Close() })
		fmt.Fprintf(connection, "GET /v1/commands?answers=idle%d- HTTP/1.1\r\nHost: localhost\r\n\r\n", i)
		status, err := bufio.NewReader(connection).ReadString('\n')
		rig.Must(b, err)
		rig.Equal(b, status, "HTTP/1.1 200 OK\r\n")
	}
	var crowded time.Duration
	for b.Loop() {
		crowded = awaitTimes(b, client, awaits, 5*time.Millisecond)[awaits/2]
	}
	b.ReportMetric(milliseconds(alone), "alone-median-ms")
	b.ReportMetric(milliseconds(crowded), "crowded-median-ms")
	b.ReportMetric(float64(crowded)/float64(alone), "ratio")
}

// BenchmarkAddedTime guards a tool that returns 1 kB at once, 1,000 times a second, in healthy
// sessions. Run it with -benchtime 5000x.
func BenchmarkAddedTime(b *testing.B) {
	client := open(b, doomstop.Config{URL: rig.New(b).Processor(b.TempDir()).URL()})
	var output string
	var tool func(context.Context, int) (string, error)
	var times []time.Duration
	ticker := time.NewTicker(time.Millisecond)
	defer ticker.Stop()
	for n := 0; b.Loop(); n++ {
		<-ticker.C
		output = ""
		for len(output) < 1000 { // an output with nothing new would be a loop
			output += strings.ToLower(rand.Text()) + " and some more text\n"
		}
		if n%100 == 0 {
			tool = doomstop.Tool(client.Session(doomstop.SessionOptions{}), "read", func(context.Context, int) (string, error) { return output, nil })
		}
		began := time.Now()
		_, err := tool(b.Context(), n)
		times = append(times, time.Since(began))
		rig.Must(b, err)
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2].Microseconds()), "median-µs")
	b.ReportMetric(float64(times[len(times)*99/100].Microseconds()), "p99-µs")
	b.ReportMetric(float64(client.Stats().Awaited), "awaited")
}
