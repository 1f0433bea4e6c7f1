package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc/connectivity"
)

// A client can ask a Port whether it leads without a handshake, which costs many times more. It sends leadQuestion in place of a TLS
// record's header. The controller sends leadAnswer once it leads, and one of an earlier release hangs up. Nothing vouches for the
// answer, so it decides only which server is tried first.
const (
	leadQuestion = "LEAD?"
	leadAnswer   = "Y"
	// seekTimeout outlasts two elections.
	seekTimeout = 4 * time.Second
)

// answerSeeker answers if the error of a handshake shows that the client sent leadQuestion.
func answerSeeker(ctx context.Context, handshake error, awaitLead *func(context.Context) error) {
	header, ok := errors.AsType[tls.RecordHeaderError](handshake)
	if !ok || awaitLead == nil || header.Conn == nil || string(header.RecordHeader[:]) != leadQuestion {
		return
	}
	var reading sync.WaitGroup
	defer reading.Wait()
	defer header.Conn.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reading.Go(func() {
		// The client hangs up when another controller has answered.
		_, _ = header.Conn.Read(make([]byte, 1))
		cancel()
	})
	if (*awaitLead)(ctx) == nil {
		_, _ = io.WriteString(header.Conn, leadAnswer)
	}
}

// SeekLeader connects to the server that says it leads, and has the next call try that first. It is for a client that is one of
// thousands to have lost a leader: Try would shake hands with a follower too, or with every server while the leader is busy.
// If none says so in time, it changes nothing.
func (c *Conn) SeekLeader(ctx context.Context) {
	if c.unconnected() <= 1 {
		// That is the one that was lost.
		return
	}
	if leader := c.askWhoLeads(ctx); leader != "" {
		c.dropFailed()
		if s, err := c.borrow(leader); err == nil {
			defer c.giveBack(s)
			if s.ready(ctx, connectTimeout) == nil {
				c.prefer(leader)
			}
		}
	}
}

func (c *Conn) unconnected() (count int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, address := range c.addresses {
		if s := c.servers[address]; s == nil || s.conn.GetState() != connectivity.Ready {
			count++
		}
	}
	return count
}

// askWhoLeads returns "" at once if a server does not know the question, since that one may lead.
func (c *Conn) askWhoLeads(ctx context.Context) (leader string) {
	ctx, cancel := context.WithTimeout(ctx, seekTimeout)
	defer cancel()
	var asking sync.WaitGroup
	var first sync.Once
	for _, address := range c.order() {
		asking.Go(func() {
			conn, err := c.dial(ctx, address)
			if err != nil {
				return
			}
			defer cancel()
			if leads(ctx, conn) {
				first.Do(func() { leader = address })
			}
		})
	}
	asking.Wait()
	return leader
}

func leads(ctx context.Context, conn net.Conn) bool {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, leadQuestion); err != nil {
		return false
	}
	answer := make([]byte, len(leadAnswer))
	_, err := io.ReadFull(conn, answer)
	return err == nil && string(answer) == leadAnswer
}
