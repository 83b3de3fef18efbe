package nemesis

import (
	"errors"
	"time"
)

// cutLinks drops the traffic from each of senders to each of receivers.
func (e *episode) cutLinks(senders, receivers []string) (err error) {
	for _, from := range senders {
		for _, to := range receivers {
			if from != to {
				err = errors.Join(err, e.Network.Cut(from, to))
			}
		}
	}
	return err
}

func (e *episode) partitionNodes(one, other []string) error {
	return errors.Join(e.cutLinks(one, other), e.cutLinks(other, one))
}

func isolateLeader(e *episode) error {
	e.addDetail("isolated %s", e.formatNodes(e.leader))
	return e.partitionNodes(selectLeader(e), e.listFollowers())
}

func cutAllLinks(e *episode) error {
	e.addDetail("cut every link")
	return e.cutLinks(e.Members(), e.Members())
}

func cutOneDirection(e *episode) error {
	if e.random.IntN(2) == 0 {
		e.addDetail("cut what %s sends", e.formatNodes(e.leader))
		return e.cutLinks(selectLeader(e), e.listFollowers())
	}
	e.addDetail("cut what %s receives", e.formatNodes(e.leader))
	return e.cutLinks(e.listFollowers(), selectLeader(e))
}

func createBridgePartition(e *episode) error {
	followers := e.listFollowers()
	middle, far, near := followers[0], followers[1:1+len(followers)/2], followers[1+len(followers)/2:]
	near = append(near, e.leader)
	e.addDetail("only %s sees both %s and %s", middle, e.formatNodes(near...), e.formatNodes(far...))
	return e.partitionNodes(near, far)
}

func flapPartitions(e *episode) error {
	e.runDuringFault = func() error {
		partitionCount, isolatedNode := 0, e.leader
		for end := time.Now().Add(e.Duration + 500*time.Millisecond); time.Now().Before(end); partitionCount++ {
			err := errors.Join(
				e.partitionNodes([]string{isolatedNode}, e.listOtherMembers(isolatedNode)),
				e.sleep(time.Duration(100+e.random.IntN(400))*time.Millisecond),
				e.Network.Heal(),
				e.sleep(time.Duration(10+e.random.IntN(90))*time.Millisecond),
			)
			if err != nil {
				return err
			}
			isolatedNode = selectEither(selectLeader, selectFollower)(e)[0]
		}
		e.addDetail("isolated a node %d times", partitionCount)
		return nil
	}
	return nil
}

func delayTraffic(e *episode) error {
	delay := time.Duration(5+e.random.IntN(100)) * time.Millisecond
	e.addDetail("delayed every link by %v", delay)
	e.Proxies.SetDelay(delay)
	return nil
}

func dropPackets(e *episode) error {
	percent := 2 + e.random.IntN(20)
	e.addDetail("lost %d%% of the packets", percent)
	return e.Network.SetPacketLoss(percent)
}
