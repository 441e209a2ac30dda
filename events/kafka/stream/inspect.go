package stream

import (
	"context"
	"fmt"
	"math"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/describegroups"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

// Rights are the operations that this user is allowed on a topic or a group.
type Rights int32

// Allow reports whether they include an operation, by its name in ACLs. A broker that does not
// say, as one without ACLs need not, allows everything.
func (r Rights) Allow(operation string) bool {
	var code kafka.ACLOperationType
	if r == math.MinInt32 {
		return true
	}
	return code.UnmarshalText([]byte(operation)) == nil && r&(1<<code) != 0
}

// TopicRights returns this user's rights on each of the topics that exist or are hidden from it.
func (c *Cluster) TopicRights(ctx context.Context, names ...string) (map[string]Rights, error) {
	message, err := c.roundTrip(ctx, &uncached{Message: &metadata.Request{TopicNames: names, IncludeTopicAuthorizedOperations: true}})
	if err != nil {
		return nil, err
	}
	rights := map[string]Rights{}
	for _, topic := range message.(*uncached).Message.(*metadata.Response).Topics {
		switch kafka.Error(topic.ErrorCode) {
		case 0:
			rights[topic.Name] = Rights(topic.TopicAuthorizedOperations)
		case kafka.TopicAuthorizationFailed:
			rights[topic.Name] = 0
		}
	}
	return rights, nil
}

// Group is the state of a group.
type Group struct {
	Members int
	Rights  Rights
}

// Group looks a group up. One that this user may not describe has no rights, and an error.
func (c *Cluster) Group(ctx context.Context, name string) (group Group, err error) {
	err = c.Insist(ctx, "describe group "+name, func() error {
		message, err := c.roundTrip(ctx, &describegroups.Request{Groups: []string{name}, IncludeAuthorizedOperations: true})
		if err != nil {
			return err
		}
		groups := message.(*describegroups.Response).Groups
		if len(groups) != 1 {
			return errMalformed
		}
		found := groups[0]
		if kafka.Error(found.ErrorCode) == kafka.GroupIdNotFound {
			group = Group{Rights: math.MinInt32}
			return nil
		}
		if err := c.check(found.ErrorCode); err != nil {
			return err
		}
		group = Group{Members: len(found.Members), Rights: Rights(found.AuthorizedOperations)}
		return nil
	})
	if err != nil {
		return Group{}, fmt.Errorf("group %s: %w", name, err)
	}
	return group, nil
}
