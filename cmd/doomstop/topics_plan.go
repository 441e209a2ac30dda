package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events/kafka/topics"
)

type topicsPlanCmd struct {
	prefixFlag
	Partitions  int    `default:"12" help:"Partitions of the events topic: the most processors that can share the work."`
	Replication int    `default:"3" help:"Replicas of each partition."`
	Format      string `default:"text" enum:"text,json,shell" help:"text, json, or shell for a script that calls Kafka's own tools."`
}

func (*topicsPlanCmd) Help() string {
	return examples("For clusters where doomstop may not create its own topics. No broker is contacted.",
		"doomstop topics plan --partitions 24 --format shell > create-topics.sh")
}

type topicsPlan struct {
	Topics []topics.Topic `json:"topics"`
	Roles  []topics.Role  `json:"roles"`
}

func (c *topicsPlanCmd) Run(_ context.Context, env *environment) error {
	names, err := c.topics()
	if err != nil {
		return err
	}
	if c.Partitions < 1 || c.Replication < 1 {
		return errors.New("--partitions and --replication must be at least 1")
	}
	plan := topicsPlan{topics.Plan(names, topics.Layout{Partitions: c.Partitions, Replication: c.Replication}), topics.Roles(names)}
	var out strings.Builder
	switch c.Format {
	case "json":
		err = json.MarshalWrite(&out, plan, jsontext.WithIndent("  "))
		out.WriteByte('\n')
	case "shell":
		plan.writeShell(&out)
	default:
		plan.writeText(&out)
	}
	if err == nil {
		_, err = io.WriteString(env.Stdout, out.String())
	}
	return err
}

func (p topicsPlan) writeText(out *strings.Builder) {
	out.WriteString("TOPICS (a setting marked * is checked at start-up)\n")
	for _, topic := range p.Topics {
		fmt.Fprintf(out, "\n%s: %s\n    partitions %d, replicas %d\n", topic.Name, topic.Holds, topic.Partitions, topic.Replication)
		for _, s := range topic.Settings {
			mark := " "
			if s.Otherwise != "" {
				mark = "*"
			}
			fmt.Fprintf(out, "  %s %s=%s\n", mark, s.Name, s.Value)
		}
	}
	out.WriteString("\nACLS\n")
	for _, role := range p.Roles {
		fmt.Fprintf(out, "\n%s: %s\n", role.Name, role.Runs)
		for _, acl := range role.ACLs {
			fmt.Fprintf(out, "  %s\n", strings.Join(acl.Operations, ", "))
			for _, name := range acl.Names {
				if acl.Prefixed {
					name += "* (prefixed)"
				}
				fmt.Fprintf(out, "    %s %s\n", acl.Resource, name)
			}
		}
	}
}

// writeShell needs no quoting: names and settings hold only what Kafka allows in a topic name.
func (p topicsPlan) writeShell(out *strings.Builder) {
	out.WriteString(`#!/bin/sh
# Needs Kafka's bin directory on PATH. The arguments go to each tool:
#   sh THIS_FILE --bootstrap-server HOST:PORT [--command-config FILE]
# A role gets its ACLs if its variable names a principal, as in PROCESSOR=User:doomstop.
set -eu
`)
	for _, topic := range p.Topics {
		fmt.Fprintf(out, "\nkafka-topics.sh \"$@\" --create --if-not-exists --topic %s --partitions %d --replication-factor %d",
			topic.Name, topic.Partitions, topic.Replication)
		for _, s := range topic.Settings {
			fmt.Fprintf(out, " \\\n  --config %s=%s", s.Name, s.Value)
		}
		out.WriteByte('\n')
	}
	for _, role := range p.Roles {
		variable := strings.ToUpper(role.Name)
		fmt.Fprintf(out, "\n# For %s.\nif [ -n \"${%s:-}\" ]; then\n", role.Runs, variable)
		for _, acl := range role.ACLs {
			fmt.Fprintf(out, "  kafka-acls.sh \"$@\" --add --allow-principal \"$%s\" --operation %s", variable, strings.Join(acl.Operations, " --operation "))
			if acl.Prefixed {
				out.WriteString(" --resource-pattern-type prefixed")
			}
			for _, name := range acl.Names {
				fmt.Fprintf(out, " \\\n    --%s %s", acl.Resource, name)
			}
			out.WriteByte('\n')
		}
		out.WriteString("fi\n")
	}
}
