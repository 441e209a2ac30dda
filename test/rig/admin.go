package rig

import (
	"errors"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	kafkago "github.com/segmentio/kafka-go"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
)

func (r *Rig) allowRoles() {
	r.t.Helper()
	var plan struct {
		Roles []topics.Role `json:"roles"`
	}
	Must(r.t, json.Unmarshal([]byte(r.Run("topics", "plan", "--format", "json")), &plan))
	for _, role := range plan.Roles {
		r.Allow("User:"+role.Name, role.ACLs)
	}
}

// Allow gives a principal ACLs on a secure broker.
func (r *Rig) Allow(principal string, acls []topics.ACL) {
	r.t.Helper()
	var entries []kafkago.ACLEntry
	for _, acl := range acls {
		entry := kafkago.ACLEntry{
			Principal: principal, Host: "*", PermissionType: kafkago.ACLPermissionTypeAllow, ResourcePatternType: kafkago.PatternTypeLiteral,
		}
		Must(r.t, entry.ResourceType.UnmarshalText([]byte(acl.Resource)))
		if acl.Prefixed {
			entry.ResourcePatternType = kafkago.PatternTypePrefixed
		}
		for _, operation := range acl.Operations {
			Must(r.t, entry.Operation.UnmarshalText([]byte(operation)))
			for _, entry.ResourceName = range acl.Names {
				entries = append(entries, entry)
			}
		}
	}
	response, err := r.Admin.CreateACLs(Context(r.t), &kafkago.CreateACLsRequest{ACLs: entries})
	Must(r.t, err)
	Must(r.t, errors.Join(response.Errors...))
	// The broker applies ACLs in order, a moment after the controller has stored them.
	last := entries[len(entries)-1]
	Eventually(r.t, "the broker to learn the ACLs", func() bool {
		known, err := r.Admin.DescribeACLs(Context(r.t), &kafkago.DescribeACLsRequest{Filter: kafkago.ACLFilter{
			ResourceTypeFilter: last.ResourceType, ResourceNameFilter: last.ResourceName, ResourcePatternTypeFilter: last.ResourcePatternType,
			PrincipalFilter: principal, HostFilter: "*", Operation: last.Operation, PermissionType: last.PermissionType,
		}})
		return err == nil && len(known.Resources) > 0
	})
}

// CreateTopic creates a topic with one replica and the given settings.
func (r *Rig) CreateTopic(topic string, partitions int, settings map[string]string) {
	r.t.Helper()
	config := kafkago.TopicConfig{Topic: topic, NumPartitions: partitions, ReplicationFactor: 1}
	for name, value := range settings {
		config.ConfigEntries = append(config.ConfigEntries, kafkago.ConfigEntry{ConfigName: name, ConfigValue: value})
	}
	response, err := r.Admin.CreateTopics(Context(r.t), &kafkago.CreateTopicsRequest{Topics: []kafkago.TopicConfig{config}})
	Must(r.t, err)
	r.awaitPartitions(response.Errors, topic, partitions)
}

// DeleteTopic deletes a topic. A running processor may have made it again by the time this returns.
func (r *Rig) DeleteTopic(topic string) {
	r.t.Helper()
	deleted, err := r.Cluster.TopicID(Context(r.t), topic)
	Must(r.t, err)
	response, err := r.Admin.DeleteTopics(Context(r.t), &kafkago.DeleteTopicsRequest{Topics: []string{topic}})
	Must(r.t, err)
	Must(r.t, response.Errors[topic])
	Eventually(r.t, "the broker to learn that "+topic+" is gone", func() bool {
		ids, err := r.Cluster.TopicIDs(Context(r.t), topic)
		return err == nil && ids[topic] != deleted
	})
}

// SetTopic changes one setting of a topic.
func (r *Rig) SetTopic(topic, name, value string) {
	r.t.Helper()
	response, err := r.Admin.IncrementalAlterConfigs(Context(r.t), &kafkago.IncrementalAlterConfigsRequest{
		Resources: []kafkago.IncrementalAlterConfigsRequestResource{{
			ResourceType: kafkago.ResourceTypeTopic, ResourceName: topic,
			Configs: []kafkago.IncrementalAlterConfigsRequestConfig{{Name: name, Value: value, ConfigOperation: kafkago.ConfigOperationSet}},
		}},
	})
	Must(r.t, err)
	Must(r.t, response.Resources[0].Error)
	Eventually(r.t, "the broker to learn of the change to "+topic, func() bool {
		settings, err := r.Cluster.Settings(Context(r.t), topic)
		return err == nil && settings[topic][name] == value
	})
}

// GrowTopic raises a topic's partition count.
func (r *Rig) GrowTopic(topic string, partitions int) {
	r.t.Helper()
	response, err := r.Admin.CreatePartitions(Context(r.t), &kafkago.CreatePartitionsRequest{
		Topics: []kafkago.TopicPartitionsConfig{{Name: topic, Count: int32(partitions)}},
	})
	Must(r.t, err)
	r.awaitPartitions(response.Errors, topic, partitions)
}

func (r *Rig) awaitPartitions(failures map[string]error, topic string, want int) {
	r.t.Helper()
	Must(r.t, errors.Join(slices.Collect(maps.Values(failures))...))
	Eventually(r.t, "the broker to learn of the change to "+topic, func() bool {
		n, err := r.Cluster.Partitions(Context(r.t), topic)
		return n == want && (err == nil || errors.Is(err, stream.ErrNoTopic))
	})
}
