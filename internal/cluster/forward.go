package cluster

import (
	"bufio"
	"bytes"
	"context"
	"net"
	"time"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
)

const (
	forwardStream = "forward"
	// maxMessageBytes exceeds the combined size of a full batch and the largest change.
	maxMessageBytes = 32 << 20
)

// forwarder is a follower's persistent connection to the leader. One batch is in flight at
// a time and any error closes the connection, so a response always matches its batch.
type forwarder struct {
	*localNode
	route  *route
	conn   net.Conn
	reader *bufio.Reader
	// stopAutoClose unregisters the function that closes conn when route is replaced.
	stopAutoClose func() bool

	writeBuffer []byte
	readBuffer  bytes.Buffer
}

func (f *forwarder) forwardBatch(route *route, b *batch) outcome {
	if f.route != route {
		f.close()
	}
	if f.conn == nil && f.dialLeader(route) != nil {
		return outcome{status: statusNotApplied}
	}
	result, err := f.sendBatch(b, f.newDeadline())
	if err != nil {
		f.close()
		return outcome{status: statusUnknown}
	}
	return result
}

func (f *forwarder) dialLeader(route *route) error {
	ctx, cancel := context.WithTimeout(route.ctx, f.options.ProposalTimeout)
	defer cancel()
	conn, err := f.options.Network.Dial(ctx, parseNodeName(route.leader), forwardStream)
	if err != nil {
		return err
	}
	f.route, f.conn, f.reader = route, conn, bufio.NewReader(conn)
	// A batch must not wait for an unresponsive former leader once a new one is elected.
	f.stopAutoClose = context.AfterFunc(route.ctx, func() { _ = conn.Close() })
	return nil
}

// sendBatch writes b and reads the leader's response.
func (f *forwarder) sendBatch(b *batch, deadline time.Time) (result outcome, err error) {
	if err = f.conn.SetDeadline(deadline); err != nil {
		return result, err
	}
	f.writeBuffer, err = binenc.WriteFrame(f.conn, f.writeBuffer, func(buf []byte) []byte {
		return b.appendProposals(binenc.AppendBool(buf, b.captureState))
	})
	if err != nil {
		return result, err
	}
	response, err := binenc.ReadFrame(f.reader, &f.readBuffer, maxMessageBytes)
	if err != nil {
		return result, err
	}
	return decodeOutcome(response, b.commandCount)
}

func (f *forwarder) close() {
	if f.conn != nil {
		f.stopAutoClose()
		_ = f.conn.Close()
		f.conn = nil
	}
}

// serveForwardStream accepts the connections on which followers forward batches.
func (p *proposer) serveForwardStream() {
	listener := p.options.Network.Listen(forwardStream)
	context.AfterFunc(p.ctx, func() { _ = listener.Close() })
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go p.serveFollower(conn)
	}
}

func (p *proposer) serveFollower(conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(p.ctx, func() { _ = conn.Close() })()
	// A live follower forwards a probe every probeInterval, so an idle connection is dead.
	const idleTimeout = time.Minute
	reader := bufio.NewReader(conn)
	var readBuffer bytes.Buffer
	var writeBuffer []byte
	for conn.SetDeadline(time.Now().Add(idleTimeout)) == nil {
		message, err := binenc.ReadFrame(reader, &readBuffer, maxMessageBytes)
		if err != nil {
			return
		}
		forwarded, err := decodeForwardedCall(message)
		if err != nil {
			return
		}
		result := p.submitOnce(forwarded)
		if writeBuffer, err = binenc.WriteFrame(conn, writeBuffer, result.appendEncoded); err != nil {
			return
		}
		if result.status == statusUnknown {
			readBuffer = bytes.Buffer{} // The batch loop may still be reading message.
		}
	}
}

func decodeForwardedCall(message []byte) (*call, error) {
	reader := binenc.NewReader(message)
	captureState := reader.Bool()
	var proposals []fsm.Proposal
	for reader.More() {
		proposals = append(proposals, fsm.ReadProposal(&reader))
	}
	c := newCall(proposals...)
	c.captureState, c.isForwarded = captureState, true
	return c, reader.Err()
}

func (o *outcome) appendEncoded(buf []byte) []byte {
	if buf = append(buf, byte(o.status)); o.status != statusCommitted {
		return buf
	}
	return fsm.AppendResults(binenc.AppendInt(binenc.AppendUint(buf, o.index), o.timestampMs), o.results)
}

func decodeOutcome(response []byte, commandCount int) (outcome, error) {
	reader := binenc.NewReader(response)
	decoded := outcome{status: commitStatus(reader.Byte())}
	if reader.Require(decoded.status <= statusCommitted); decoded.status == statusCommitted {
		decoded.index, decoded.timestampMs = reader.Uint(), reader.Int()
		decoded.results = fsm.ReadResults(&reader, commandCount)
	}
	return decoded, reader.Close()
}
