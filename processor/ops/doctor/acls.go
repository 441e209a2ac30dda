package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
)

// may reports whether the role is meant to have an operation on each topic.
func (d *Doctor) may(needs map[string]string) bool {
	for topic, operation := range needs {
		granted := slices.ContainsFunc(d.Role.ACLs, func(acl topics.ACL) bool {
			return slices.Contains(acl.Names, topic) && slices.Contains(acl.Operations, operation)
		})
		if !granted {
			return false
		}
	}
	return true
}

// acls asks the brokers what this user may do, and holds that against the role.
func (d *Doctor) acls(ctx context.Context) Finding {
	topicRights, err := d.Cluster.TopicRights(ctx, d.Cluster.Topics.All()...)
	if err != nil {
		return failure(err, "")
	}
	var lacking []string
	for _, acl := range d.Role.ACLs {
		for _, name := range acl.Names {
			rights, known := topicRights[name]
			if acl.Resource == "group" {
				group, err := d.Cluster.Group(ctx, name)
				if err != nil && !errors.Is(err, stream.ErrForbidden) {
					return failure(err, "")
				}
				rights, known = group.Rights, true
			}
			missing := slices.DeleteFunc(slices.Clone(acl.Operations), rights.Allow)
			if known && len(missing) > 0 {
				lacking = append(lacking, fmt.Sprintf("%s on %s %s", strings.Join(missing, " and "), acl.Resource, name))
			}
		}
	}
	if lacking != nil {
		return failure(fmt.Errorf("as the role %s, this user lacks %s", d.Role.Name, strings.Join(lacking, ", ")),
			"Grant them with the script from `doomstop topics plan --format shell`, or give this user's own --role.")
	}
	return fine("this user has all that the role %s needs", d.Role.Name)
}
